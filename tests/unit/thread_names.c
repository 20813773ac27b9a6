/* A chunk must name or count each thread that has events in it, even if it was never announced. */
#include "ctf/common/format.h"
#include "record/common/recovery_manifest.h"
#include "scratch.h"
#include "target/process.h"

/* No thread has this id, since the kernel's limit is lower. */
enum { ENDED_TID = (1 << 22) + 1 };

static void read_no_names(UNUSED void *buffer)
{
}

/*
 * Ends a chunk just after an event of the thread `tid`, as a size limit can in the middle of a
 * drain. Returns the chunk's sidecar file `name`, which is empty if it does not exist.
 */
static struct text end_chunk_after_event(uint32_t tid, const char *name)
{
	assert_int_equal(setenv("WEFT_RUNDIR", scratch_path, 1), 0);
	scoped_free struct recording *recording = xcalloc(1, sizeof(*recording));
	scoped_free char *path = xasprintf("%s/trace", scratch_path);
	struct output_options options = { OUTPUT_CHUNKS, path, .observer = &manifest_observer };
	assert_null(
		output_create(&options, geteuid(), &recording->contexts, 0, 0, &recording->output));
	state_store_init(&recording->state, recording->output, 0, false);
	struct app_threads *threads =
		state_store_add_threads(&recording->state, geteuid(), read_no_names, NULL);

	app_threads_use(threads, writer_make(getpid(), tid, process_own_pid_ns()));
	recording_close_part(recording);

	struct text sidecar = { 0 };
	scoped_free char *file =
		xasprintf("%s/weft/%s", output_last_part(recording->output).path, name);
	file_read(AT_FDCWD, file, MIB, &sidecar);
	state_store_remove_threads(&recording->state, threads);
	state_store_destroy(&recording->state);
	output_destroy(recording->output);
	return sidecar;
}

TEST(a_living_thread_is_named_in_its_chunk)
{
	scoped_text struct text threads = end_chunk_after_event(gettid(), TRACE_THREADS_FILE);
	assert_non_null(strstr(text_string(&threads), "thread_names"));
}

TEST(an_ended_thread_is_counted_in_its_chunk)
{
	scoped_text struct text losses = end_chunk_after_event(ENDED_TID, TRACE_LOSSES_FILE);
	assert_non_null(strstr(text_string(&losses), "\nunnamed 1\n"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(a_living_thread_is_named_in_its_chunk),
		scratch_test(an_ended_thread_is_counted_in_its_chunk),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
