#include "analysis/state/covered_time.h"
#include "unit.h"

TEST(only_new_time_counts)
{
	struct covered_time *covered = xcalloc(1, sizeof(*covered));
	assert_int_equal(covered_time_add(covered, 10, 20), 10);
	assert_int_equal(covered_time_add(covered, 12, 18), 0);
	assert_int_equal(covered_time_add(covered, 40, 50), 10);
	assert_int_equal(covered_time_add(covered, -5, 5), 10);
	assert_int_equal(covered->intervals.count, 3);
	assert_int_equal(covered_time_add(covered, 20, 25), 5);
	assert_int_equal(covered->intervals.count, 3);
	assert_int_equal(covered_time_add(covered, 0, 45), 20);
	assert_int_equal(covered->intervals.count, 1);
	covered_time_free(covered);
}

TEST(any_order_agrees_with_a_bitmap)
{
	struct covered_time *covered = xcalloc(1, sizeof(*covered));
	bool is_covered[4096 + 16] = { false };
	uint32_t random = 1;
	for (int i = 0; i < 1000; i++) {
		random = random * 1664525 + 1013904223;
		int64_t begin = random >> 20, end = begin + (random >> 8) % 16;
		uint64_t fresh = 0;
		for (int64_t time = begin; time < end; time++) {
			fresh += !is_covered[time];
			is_covered[time] = true;
		}
		assert_int_equal(covered_time_add(covered, begin, end), fresh);
	}
	covered_time_free(covered);
}

TEST(memory_is_bounded_and_no_time_counts_twice)
{
	struct covered_time *covered = xcalloc(1, sizeof(*covered));
	for (int64_t i = 0; i < 3000; i++)
		assert_int_equal(covered_time_add(covered, 10 * i, 10 * i + 5), 5);
	assert_in_range(covered->intervals.count, 1, 1024);
	for (int64_t i = 0; i < 3000; i++)
		assert_int_equal(covered_time_add(covered, 10 * i, 10 * i + 5), 0);
	assert_int_equal(covered_time_add(covered, 29985, 29990), 5);
	covered_time_free(covered);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_new_time_counts),
		cmocka_unit_test(any_order_agrees_with_a_bitmap),
		cmocka_unit_test(memory_is_bounded_and_no_time_counts_twice),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
