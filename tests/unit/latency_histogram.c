#include "analysis/report/latency_histogram.h"
#include "unit.h"

TEST(an_empty_histogram_has_no_bins)
{
	struct latency_histogram histogram = { 0 };
	assert_null(latency_histogram_next(&histogram, &(size_t){ 0 }));
	assert_int_equal(latency_histogram_percentile(&histogram, 0, 500), 0);
}

TEST(short_durations_are_exact)
{
	scoped(latency_histogram_destroy) struct latency_histogram histogram = { 0 };
	for (uint64_t duration = 100; duration > 0; duration--)
		latency_histogram_add(&histogram, duration);
	assert_int_equal(latency_histogram_percentile(&histogram, 100, 500), 50);
	assert_int_equal(latency_histogram_percentile(&histogram, 100, 990), 99);
	assert_int_equal(latency_histogram_percentile(&histogram, 100, 999), 100);
}

TEST(a_percentile_occurred_and_is_under_one_per_cent_too_high)
{
	const uint64_t count = 10000, step = 7919;
	scoped(latency_histogram_destroy) struct latency_histogram histogram = { 0 };
	for (uint64_t i = 1; i <= count; i++)
		latency_histogram_add(&histogram, i * step);
	for (unsigned per_mille = 1; per_mille <= 1000; per_mille++) {
		uint64_t exact = count * per_mille / 1000 * step;
		uint64_t found = latency_histogram_percentile(&histogram, count, per_mille);
		assert_in_range(found, exact, exact + exact / 100);
		assert_int_equal(found % step, 0);
	}
}

TEST(bins_come_in_order_over_the_whole_range)
{
	scoped(latency_histogram_destroy) struct latency_histogram histogram = { 0 };
	for (unsigned shift = 0; shift < 64; shift++) {
		latency_histogram_add(&histogram, UINT64_MAX >> shift);
		latency_histogram_add(&histogram, UINT64_MAX >> shift);
	}
	size_t at = 0;
	for (unsigned shift = 64; shift-- > 0;) {
		const struct latency_bin *bin = latency_histogram_next(&histogram, &at);
		assert_non_null(bin);
		assert_int_equal(bin->longest, UINT64_MAX >> shift);
		assert_int_equal(bin->count, 2);
	}
	assert_null(latency_histogram_next(&histogram, &at));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_empty_histogram_has_no_bins),
		cmocka_unit_test(short_durations_are_exact),
		cmocka_unit_test(a_percentile_occurred_and_is_under_one_per_cent_too_high),
		cmocka_unit_test(bins_come_in_order_over_the_whole_range),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
