/* Converting values of the processor's counter to the trace's clock. */
#include "record/common/timebase.h"
#include "unit.h"

/* A counter of 3 GHz, and a clock that NTP steers to and fro by 100 ppm each millisecond. */
static struct time_converter steered(uint64_t count)
{
	static struct timebase timebase;
	timebase = (struct timebase){ .uses_counter = true, .anchor_count = count };
	for (uint64_t i = 0; i < count; i++) {
		struct anchor anchor = { 5000 + i * 3000000, 70 + i * 1000000 + i % 2 * 100 };
		timebase.anchors[i % ANCHORS_MAX] = anchor;
		timebase.origin = i ? timebase.origin : anchor;
		timebase.now = anchor.ns;
	}
	return time_converter_at(&timebase, timebase.now);
}

TEST(follows_the_steering)
{
	struct time_converter converter = steered(10);
	assert_int_equal(time_convert(&converter, 5000 + 3000000), 70 + 1000100);
	assert_in_range(time_convert(&converter, 5000 + 1500000), 70 + 500049, 70 + 500050);
	assert_int_equal(time_convert(&converter, 5000 + 6000000), 70 + 2000000);
}

TEST(never_goes_back_even_before_the_oldest_anchor)
{
	struct time_converter converter = steered(3 * ANCHORS_MAX);
	uint64_t before = 0;
	for (uint64_t counter = 5000; counter < 3 * ANCHORS_MAX * UINT64_C(2999000);
	     counter += 99991) {
		uint64_t ns = time_convert(&converter, counter);
		assert_true(ns >= before);
		assert_in_range(ns, (counter - 5000) / 3 + 50, (counter - 5000) / 3 + 180);
		before = ns;
	}
}

TEST(forged_times_stay_within_the_recording)
{
	struct time_converter converter = steered(10);
	assert_int_equal(time_convert(&converter, 0), 70);
	assert_int_equal(time_convert(&converter, UINT64_MAX), converter.now);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(follows_the_steering),
		cmocka_unit_test(never_goes_back_even_before_the_oldest_anchor),
		cmocka_unit_test(forged_times_stay_within_the_recording),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
