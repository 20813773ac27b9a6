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

static void expect_a_whole_copy(uint64_t (*find_end)(const struct live_ring *, uint64_t))
{
	write_bytes(RING);
	struct ring_copy copy;
	ring_copy_take(&copy,
		       &(struct live_ring){ (char *)words, RING, PACKET, &head, find_end,
					    UINT64_MAX },
		       0, UINT64_MAX);
	assert_int_equal(copy.end, head);
	assert_int_equal(copy.end - copy.start, RING - PACKET);
	for (uint64_t at = copy.start; at < copy.end; at += 8)
		assert_memory_equal(copy.bytes + (at - copy.start), &at, 8);
	free(copy.memory);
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

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(slow_page_faults),
					    cmocka_unit_test(repeated_preemption) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
