/* The order in which a drain takes the records of simulated rings, which write no events. */
#include "record/common/drain.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "record/common/recovery_manifest.h"
#include "scratch.h"

/* A record is larger than the slices of a merge under this limit, so each slice has one. */
enum { RINGS = 3, RECORD = 64 << 10, PACKET = 4 * RECORD, SIZE_LIMIT = 1 << 20 };

struct test_ring {
	struct ring_cursor cursor;
	const uint64_t *times;
	uint64_t held_back; /* the time of a record that cannot be taken, or 0 */
};

static struct recording *recording;
static struct test_ring rings[RINGS];
static struct drain drain;
static uint64_t taken[32];
static size_t taken_count;

static uint64_t next_time(const struct ring_cursor *cursor)
{
	return ((const struct test_ring *)cursor)->times[cursor->tail / RECORD];
}

static uint64_t measure_packet(const struct ring_cursor *cursor)
{
	return MIN(PACKET - cursor->tail % PACKET, cursor->head - cursor->tail);
}

static struct ring_slice find_slice(const struct ring_cursor *cursor, UNUSED uint64_t size,
				    uint64_t until)
{
	if (cursor->tail == cursor->head || next_time(cursor) > until)
		return (struct ring_slice){ 0 };
	return (struct ring_slice){ RECORD, next_time(cursor) };
}

static bool take(struct ring_cursor *cursor, uint64_t size)
{
	for (uint64_t end = cursor->tail + size; cursor->tail < end; cursor->tail += RECORD) {
		if (next_time(cursor) == ((struct test_ring *)cursor)->held_back)
			return false;
		taken[taken_count++] = next_time(cursor);
	}
	return true;
}

static void begin_drain(uint64_t max_size)
{
	static const struct ring_ops ops = { .measure_packet = measure_packet,
					     find_slice,
					     .take = take };
	static const uint64_t times[RINGS][6] = { { 1, 4, 5, 9, 10 }, { 3, 6 }, { 2, 7, 8 } };
	recording = xcalloc(1, sizeof(*recording));
	static const struct rules rules;
	recording->rules = &rules;
	recording->channel = CHANNEL_DEFAULT;
	scoped_free char *path = xasprintf("%s/trace", scratch_path);
	struct output_options options = { max_size ? OUTPUT_CHUNKS : OUTPUT_WHOLE, path, max_size,
					  .observer = &manifest_observer };
	assert_null(
		output_create(&options, geteuid(), &recording->contexts, 0, 0, &recording->output));
	state_store_init(&recording->state, recording->output, 0, false);
	drain = (struct drain){ recording, .is_thorough = true };
	taken_count = 0;
	for (uint32_t i = 0; i < RINGS; i++) {
		struct ctf_stream *stream =
			recording_add_stream(recording, geteuid(), "test", i, i);
		rings[i] = (struct test_ring){ { &ops, stream, .packet_size = PACKET },
					       .times = times[i] };
		for (const uint64_t *time = times[i]; *time; time++)
			rings[i].cursor.head += RECORD;
		drain_add_ring(&drain, &rings[i].cursor);
	}
}

static int end_drain(UNUSED void **state)
{
	drain_destroy(&drain);
	state_store_destroy(&recording->state);
	output_discard(recording->output);
	output_destroy(recording->output);
	free(recording);
	return 0;
}

#define assert_taken(...)                                               \
	do {                                                            \
		const uint64_t expected[] = { __VA_ARGS__ };            \
		assert_int_equal(taken_count, COUNT_OF(expected));      \
		assert_memory_equal(taken, expected, sizeof(expected)); \
	} while (0)

TEST(merges_by_time_under_a_size_limit)
{
	begin_drain(SIZE_LIMIT);
	drain_merge(&drain);
	assert_taken(1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
}

TEST(a_ring_that_holds_back_a_record_does_not_stop_the_others)
{
	begin_drain(SIZE_LIMIT);
	rings[0].held_back = 5;
	drain_merge(&drain);
	assert_taken(1, 2, 3, 4, 6, 7, 8);
	assert_false(drain_ring(&drain, &rings[0].cursor, true));
	rings[0].held_back = 0;
	assert_true(drain_ring(&drain, &rings[0].cursor, true));
	assert_taken(1, 2, 3, 4, 6, 7, 8, 5, 9, 10);
}

TEST(few_records_are_not_merged_unless_the_drain_is_thorough)
{
	begin_drain(UINT64_C(64) * SIZE_LIMIT);
	drain.is_thorough = false;
	drain_merge(&drain);
	assert_int_equal(taken_count, 0);
}

TEST(without_a_limit_rings_are_drained_in_turn)
{
	begin_drain(0);
	drain_merge(&drain);
	for (size_t i = 0; i < RINGS; i++)
		assert_true(drain_ring(&drain, &rings[i].cursor, true));
	assert_taken(1, 4, 5, 9, 10, 3, 6, 2, 7, 8);
}

TEST(a_partial_packet_can_be_left)
{
	begin_drain(0);
	for (size_t i = 0; i < RINGS; i++)
		assert_true(drain_ring(&drain, &rings[i].cursor, false));
	assert_taken(1, 4, 5, 9);
}

int main(void)
{
	if (scratch_create(NULL) || setenv("WEFT_RUNDIR", scratch_path, 1) < 0)
		return EXIT_FAILURE;
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(merges_by_time_under_a_size_limit, end_drain),
		cmocka_unit_test_teardown(a_ring_that_holds_back_a_record_does_not_stop_the_others,
					  end_drain),
		cmocka_unit_test_teardown(few_records_are_not_merged_unless_the_drain_is_thorough,
					  end_drain),
		cmocka_unit_test_teardown(without_a_limit_rings_are_drained_in_turn, end_drain),
		cmocka_unit_test_teardown(a_partial_packet_can_be_left, end_drain),
	};
	int failures = cmocka_run_group_tests(tests, NULL, NULL);
	scratch_remove(NULL);
	return failures;
}
