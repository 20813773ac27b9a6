#include <stdlib.h>

#include "count/counts.h"
#include "unit.h"

static unsigned bin_of_double(double value)
{
	uint64_t bits;
	memcpy(&bits, &value, sizeof(bits));
	return bin_of_real(bits);
}

static void assert_in_bin(const struct count_row *row, unsigned bin, double value)
{
	assert_true(count_row_bin_bound(row, bin, false) <= value);
	assert_true(value < count_row_bin_bound(row, bin, true));
}

TEST(bins_in_order_leave_no_gap)
{
	for (enum number_kind kind = NUMBER_WHOLE; kind <= NUMBER_REAL; kind++) {
		const struct count_row row = { .bin_kind = kind };
		for (unsigned nth = 1; nth < 2 * BIN_NEGATIVE; nth++) {
			double from = count_row_bin_bound(&row, bin_in_order(nth), false);
			assert_true(count_row_bin_bound(&row, bin_in_order(nth - 1), true) == from);
			assert_true(from <= count_row_bin_bound(&row, bin_in_order(nth), true));
		}
	}
}

TEST(a_value_lies_within_its_bin)
{
	const struct count_row whole = { .bin_kind = NUMBER_WHOLE };
	for (int64_t value = -5000; value <= 5000; value++)
		assert_in_bin(&whole, bin_of_integer(value, true), (double)value);
	assert_in_bin(&whole, bin_of_integer(INT64_MIN, true), -0x1p63);
	assert_in_bin(&whole, bin_of_integer(UINT64_C(1) << 63, false), 0x1p63);

	const struct count_row real = { .bin_kind = NUMBER_REAL };
	const double values[] = { 0, 1e-30, 0.1, 1, 1e18, -1e-30, -0.1, -1e18 };
	for (size_t i = 0; i < COUNT_OF(values); i++)
		assert_in_bin(&real, bin_of_double(values[i]), values[i]);
}

TEST(percentiles_of_small_integers_are_exact)
{
	struct count_row row = { .bin_kind = NUMBER_WHOLE };
	assert_true(count_row_percentile(&row, 0.5) == 0);
	count_row_add_to_bin(&row, bin_of_integer(-3, true), 50);
	count_row_add_to_bin(&row, bin_of_integer(2, true), 49);
	count_row_add_to_bin(&row, bin_of_integer(15, true), 1);
	assert_true(count_row_percentile(&row, 0) == -3);
	assert_true(count_row_percentile(&row, 0.5) == -3);
	assert_true(count_row_percentile(&row, 0.9) == 2);
	assert_true(count_row_percentile(&row, 1) == 15);
	free(row.bins);
}

TEST(other_percentiles_are_the_middles_of_their_bins)
{
	struct count_row whole = { .bin_kind = NUMBER_WHOLE }, real = { .bin_kind = NUMBER_REAL };
	count_row_add_to_bin(&whole, bin_of_integer(1030, false), 1);
	count_row_add_to_bin(&real, bin_of_double(1.01), 1);
	assert_true(count_row_percentile(&whole, 0.5) == (1024 + 1151) / 2.0);
	assert_true(count_row_percentile(&real, 0.5) == (1 + 1.125) / 2);
	free(whole.bins);
	free(real.bins);
}

TEST(a_row_holds_only_the_bins_that_have_counts_and_holds_them_in_order)
{
	struct count_row row = { .bin_kind = NUMBER_WHOLE };
	const int64_t values[] = { 7, -900, 5000, 0, -1, 7 }, sorted[] = { -900, -1, 7, 5000 };
	for (size_t i = 0; i < COUNT_OF(values); i++)
		count_row_add_to_bin(&row, bin_of_integer(values[i], true), 1);
	count_row_add_to_bin(&row, bin_of_integer(0, true), UINT64_MAX);
	assert_int_equal(row.bin_count, COUNT_OF(sorted));
	for (size_t i = 0; i < COUNT_OF(sorted); i++) {
		assert_int_equal(row.bins[i].number, bin_of_integer(sorted[i], true));
		assert_int_equal(row.bins[i].count, 1 + (sorted[i] == 7));
	}
	free(row.bins);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bins_in_order_leave_no_gap),
		cmocka_unit_test(a_value_lies_within_its_bin),
		cmocka_unit_test(percentiles_of_small_integers_are_exact),
		cmocka_unit_test(other_percentiles_are_the_middles_of_their_bins),
		cmocka_unit_test(
			a_row_holds_only_the_bins_that_have_counts_and_holds_them_in_order),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
