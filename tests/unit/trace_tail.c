/* Tests when the tail of a live trace looks for new streams, and how it follows the metadata. */
#include "control/live/trace_tail.h"

#include "base/path.h"
#include "control/ipc/endpoint.h"
#include "runtime/shm/rundir_files.h"
#include "scratch.h"

#define SECOND UINT64_C(1000000000)
#define METADATA "live/ust/" CTF_METADATA_FILE
#define BEGINNING "trace {\n\tuuid = \"01020304-0506-0708-090a-0b0c0d0e0f10\";\n};\n"

enum { STREAMS = 8, METADATA_HEADER_SIZE = 37, METADATA_UUID_AT = 4 };

/* A session that has STREAMS streams, and a reader that has had their first packets. */
struct fixture {
	struct endpoint_claim session;
	struct trace_tail tail;
	uint64_t last_id;
	struct text sent;
};

static void append(const char *name, const void *bytes, size_t size)
{
	scoped_free char *path = xasprintf("%s/%s", scratch_path, name);
	path_make_parents(path);
	scoped_fd int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
	assert_int_equal(file_write(fd, bytes, size, -1), 0);
}

static void append_metadata(const char *text)
{
	append(METADATA, text, strlen(text));
}

static void write_packet(const char *stream, uint64_t time)
{
	const struct ctf_packet packet = { CTF_PACKET_MAGIC, .timestamp_begin = time,
					   .timestamp_end = time,
					   .content_size = 8 * sizeof(packet),
					   .packet_size = 8 * EMPTY_PACKET_SIZE };
	scoped_free char *name = xasprintf("live/ust/%s", stream);
	append(name, &packet, sizeof(packet));
	append(name, &(struct ctf_trailer){ 0 }, sizeof(struct ctf_trailer));
}

static void publish_watermark(const struct fixture *fixture, uint64_t time)
{
	scoped_fd int fd =
		openat(fixture->session.fd, WATERMARK_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	assert_int_equal(file_write(fd, &time, sizeof(time), 0), 0);
}

/* The tail's first stream is the metadata. */
static struct tailed_stream *stream_at(const struct fixture *fixture, size_t index)
{
	return fixture->tail.streams[1 + index];
}

static enum tail_result next(struct fixture *fixture, size_t index)
{
	return trace_tail_next(&fixture->tail, stream_at(fixture, index), &(struct ctf_packet){ 0 },
			       &(off_t){ 0 });
}

static void fixture_init(struct fixture *fixture)
{
	*fixture = (struct fixture){ 0 };
	setenv(RUNDIR_VARIABLE, scratch_path, true);
	assert_null(endpoint_claim("s", &fixture->session));
	append("live/" TRACE_SIDECAR_DIRECTORY "/" TRACE_LOSSES_FILE, "", 0);
	append_metadata(BEGINNING);
	for (int i = 0; i < STREAMS; i++)
		write_packet((char[]){ (char)('a' + i), '\0' }, SECOND);
	publish_watermark(fixture, SECOND);
	fixture->tail = (struct trace_tail){ 1, xasprintf("%s/live", scratch_path),
					     fcntl(fixture->session.fd, F_DUPFD_CLOEXEC, 0),
					     .last_id = &fixture->last_id };
	trace_tail_begin(&fixture->tail);
	assert_int_equal(fixture->tail.stream_count, 1 + STREAMS);
	fixture->tail.announced_count = fixture->tail.stream_count;
	for (size_t i = 0; i < STREAMS; i++)
		assert_int_equal(next(fixture, i), TAIL_PACKET);
}

static void fixture_destroy(struct fixture *fixture)
{
	trace_tail_destroy(&fixture->tail);
	endpoint_remove(&fixture->session);
	text_destroy(&fixture->sent);
}

TEST(idle_streams_share_one_scan_for_each_flush)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	uint64_t scans = fixture.tail.scans;
	for (uint64_t flush = 2; flush < 5; flush++) {
		publish_watermark(&fixture, flush * SECOND);
		for (size_t i = 0; i < STREAMS; i++) {
			assert_int_equal(next(&fixture, i), TAIL_IDLE);
			assert_int_equal(next(&fixture, i), TAIL_WAIT);
			trace_tail_update(&fixture.tail);
		}
		assert_int_equal(fixture.tail.scans, ++scans);
	}
}

TEST(a_busy_stream_causes_no_scan_of_the_idle_ones)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	uint64_t scans = fixture.tail.scans;
	for (uint64_t time = 1; time < 50; time++) {
		write_packet(stream_at(&fixture, 0)->name, SECOND + time);
		assert_int_equal(next(&fixture, 0), TAIL_PACKET);
	}
	assert_int_equal(fixture.tail.scans, scans);
}

TEST(no_stream_idles_past_one_that_the_reader_does_not_know)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	publish_watermark(&fixture, 2 * SECOND);
	assert_int_equal(next(&fixture, 0), TAIL_IDLE);
	write_packet("new", 3 * SECOND);
	publish_watermark(&fixture, 4 * SECOND);
	for (size_t i = 0; i < STREAMS; i++) {
		while (next(&fixture, STREAMS - 1 - i) != TAIL_WAIT)
			continue;
		assert_true(stream_at(&fixture, STREAMS - 1 - i)->time <= 3 * SECOND);
	}
	assert_true(trace_tail_has_new_streams(&fixture.tail));
}

TEST(a_new_stream_is_found_while_a_busy_one_still_holds_the_reader_back)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	write_packet("new", 2 * SECOND);
	for (size_t i = 0; i < STREAMS - 1; i++) {
		write_packet(stream_at(&fixture, i)->name, 3 * SECOND);
		assert_int_equal(next(&fixture, i), TAIL_PACKET);
	}
	assert_true(trace_tail_has_new_streams(&fixture.tail));
}

TEST(a_deleted_file_does_not_end_before_its_successor_is_found)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	scoped_free char *name = xasprintf("live/ust/%s", stream_at(&fixture, 0)->name);
	assert_int_equal(unlinkat(scratch_fd, name, 0), 0);
	write_packet("new", SECOND);
	assert_int_equal(next(&fixture, 0), TAIL_END);
	assert_true(trace_tail_has_new_streams(&fixture.tail));
}

TEST(the_end_of_a_session_takes_one_scan)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	uint64_t scans = fixture.tail.scans;
	write_packet("new", 2 * SECOND);
	endpoint_remove(&fixture.session);
	for (size_t i = 0; i < STREAMS; i++) {
		assert_int_equal(next(&fixture, i), TAIL_END);
		assert_true(trace_tail_has_new_streams(&fixture.tail));
	}
	assert_int_equal(fixture.tail.scans, scans + 1);
}

/* Returns the text of the metadata packet that the reader would get now, or "" if none. */
static const char *send_metadata(struct fixture *fixture)
{
	struct tailed_trace *trace = stream_at(fixture, 0)->trace;
	if (!metadata_tail_refresh(&trace->metadata, trace->fd))
		return "";
	fixture->sent.length = 0;
	metadata_tail_put_packet(&trace->metadata, &fixture->sent);
	assert_memory_equal(fixture->sent.data + METADATA_UUID_AT,
			    "\1\2\3\4\5\6\7\10\11\12\13\14\15\16\17\20", 16);
	return text_string(&fixture->sent) + METADATA_HEADER_SIZE;
}

TEST(metadata_that_grows_in_place_is_sent_in_whole_declarations)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	assert_string_equal(send_metadata(&fixture), BEGINNING);
	append_metadata("   ");
	assert_string_equal(send_metadata(&fixture), "");
	append_metadata("event {\n};\nevent {\n\tfields := struct {\n\t};\n");
	assert_string_equal(send_metadata(&fixture), "   event {\n};\n");
	append_metadata("};\n");
	assert_string_equal(send_metadata(&fixture), "event {\n\tfields := struct {\n\t};\n};\n");
}

static uint64_t bytes_read(void)
{
	scoped_free char *counts = file_read_system("/proc/self/io");
	assert_non_null(counts);
	return strtoull(counts + strlen("rchar:"), NULL, 10);
}

TEST(only_the_new_end_of_replaced_metadata_is_read)
{
	enum { PADDING = 100000 };
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	scoped_text struct text whole = { 0 };
	text_printf(&whole, BEGINNING "%*sevent {\n};\n", PADDING, "");
	assert_int_equal(file_replace(scratch_fd, METADATA, &whole), 0);
	assert_string_equal(send_metadata(&fixture), text_string(&whole));
	text_puts(&whole, "stream {\n};\n");
	assert_int_equal(file_replace(scratch_fd, METADATA, &whole), 0);
	uint64_t before = bytes_read();
	assert_string_equal(send_metadata(&fixture), "stream {\n};\n");
	assert_in_range(bytes_read() - before, 1, PADDING / 10);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(idle_streams_share_one_scan_for_each_flush),
		scratch_test(a_busy_stream_causes_no_scan_of_the_idle_ones),
		scratch_test(no_stream_idles_past_one_that_the_reader_does_not_know),
		scratch_test(a_new_stream_is_found_while_a_busy_one_still_holds_the_reader_back),
		scratch_test(a_deleted_file_does_not_end_before_its_successor_is_found),
		scratch_test(the_end_of_a_session_takes_one_scan),
		scratch_test(metadata_that_grows_in_place_is_sent_in_whole_declarations),
		scratch_test(only_the_new_end_of_replaced_metadata_is_read),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
