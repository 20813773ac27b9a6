/* Copying a ring while a simulated writer goes round it. */
#include "record/common/ring_copy.h"

#include <stdbool.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "unit.h"

enum { PACKET = 256 << 10, RING = 16 * PACKET, WORDS = RING / 8 };

/* Each word holds its own position, so a copy shows whether it was overwritten. */
static uint64_t words[WORDS];
static _Atomic uint64_t head;

static void write_bytes(uint64_t count)
{
	for (uint64_t end = head + count; head < end; head += 8)
		words[head / 8 % WORDS] = head;
}

static long count_faults(void)
{
	struct rusage usage;
	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_minflt;
}

static long faults_seen;

/* The writer gets a lap ahead whenever the copying of a packet has had to wait for new pages. */
static uint64_t lap_during_faults(const struct live_ring *ring, uint64_t start)
{
	bool is_newest = start + ring->packet_size == head;
	if (!is_newest && count_faults() - faults_seen > PACKET / 4096 / 2)
		write_bytes(RING);
	faults_seen = count_faults();
	return start + ring->packet_size;
}

static int preemptions;

static uint64_t lap_while_preempted(const struct live_ring *ring, uint64_t start)
{
	if (preemptions-- > 0)
		write_bytes(RING);
	return start + ring->packet_size;
}

static struct live_ring live_ring(uint64_t (*find_end)(const struct live_ring *, uint64_t))
{
	return (struct live_ring){ (char *)words, RING, PACKET, &head, find_end, UINT64_MAX };
}

/* Checks that a copy has exactly the words from `start` to `end`, and frees it. */
static void check_copy(struct ring_copy copy, uint64_t start, uint64_t end)
{
	assert_int_equal(copy.start, start);
	assert_int_equal(copy.end, end);
	for (uint64_t at = copy.start; at < copy.end; at += 8)
		assert_memory_equal(copy.bytes + (at - copy.start), &at, 8);
	free(copy.memory);
}

static struct ring_copy take(struct live_ring ring, uint64_t from, uint64_t size)
{
	struct ring_copy copy;
	ring_copy_take(&copy, &ring, from, size);
	return copy;
}

static void expect_a_whole_copy(uint64_t (*find_end)(const struct live_ring *, uint64_t))
{
	write_bytes(RING);
	struct ring_copy copy = take(live_ring(find_end), 0, UINT64_MAX);
	check_copy(copy, head - (RING - PACKET), head);
}

static void begin_with(uint64_t bytes)
{
	head = 0;
	write_bytes(bytes);
}

TEST(slow_page_faults)
{
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	expect_a_whole_copy(lap_during_faults);
}

TEST(repeated_preemption)
{
	preemptions = 10;
	expect_a_whole_copy(lap_while_preempted);
}

TEST(empty_ring)
{
	begin_with(0);
	check_copy(take(live_ring(NULL), 0, UINT64_MAX), 0, 0);
}

TEST(first_lap_with_a_partial_packet)
{
	begin_with(2 * PACKET + 80);
	check_copy(take(live_ring(NULL), 0, UINT64_MAX), 0, head);
}

TEST(the_packet_that_is_being_overwritten_is_left_out)
{
	begin_with(RING + 2 * PACKET + 80);
	check_copy(take(live_ring(NULL), 0, UINT64_MAX), 3 * PACKET, head);
}

TEST(begins_at_a_position)
{
	begin_with(3 * PACKET);
	check_copy(take(live_ring(NULL), PACKET + 40, UINT64_MAX), PACKET + 40, head);
	check_copy(take(live_ring(NULL), RING, UINT64_MAX), head, head);
}

TEST(a_size_keeps_the_newest_whole_packets)
{
	begin_with(5 * PACKET + 80);
	check_copy(take(live_ring(NULL), 0, 2 * PACKET), 4 * PACKET, head);
}

TEST(a_full_ring_that_discards_is_copied_whole)
{
	begin_with(RING);
	struct live_ring ring = live_ring(NULL);
	ring.kept_from = 0;
	check_copy(take(ring, 0, UINT64_MAX), 0, RING);
}

static uint64_t never_finish_the_seventh(const struct live_ring *ring, uint64_t start)
{
	return start == 6 * PACKET ? 0 : start + ring->packet_size;
}

TEST(ends_before_an_unfinished_packet)
{
	begin_with(8 * PACKET);
	check_copy(take(live_ring(never_finish_the_seventh), 0, UINT64_MAX), 0, 6 * PACKET);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(slow_page_faults),
		cmocka_unit_test(repeated_preemption),
		cmocka_unit_test(empty_ring),
		cmocka_unit_test(first_lap_with_a_partial_packet),
		cmocka_unit_test(the_packet_that_is_being_overwritten_is_left_out),
		cmocka_unit_test(begins_at_a_position),
		cmocka_unit_test(a_size_keeps_the_newest_whole_packets),
		cmocka_unit_test(a_full_ring_that_discards_is_copied_whole),
		cmocka_unit_test(ends_before_an_unfinished_packet),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
