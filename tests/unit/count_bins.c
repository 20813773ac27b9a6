#include "count/counts.h"
#include "unit.h"

static void add(struct count_row *row, unsigned bin, uintptr_t count)
{
	map_put(&row->bins, bin, (void *)(count_row_bin_count(row, bin) + count));
}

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
	add(&row, bin_of_integer(-3, true), 50);
	add(&row, bin_of_integer(2, true), 49);
	add(&row, bin_of_integer(15, true), 1);
	assert_true(count_row_percentile(&row, 0) == -3);
	assert_true(count_row_percentile(&row, 0.5) == -3);
	assert_true(count_row_percentile(&row, 0.9) == 2);
	assert_true(count_row_percentile(&row, 1) == 15);
	map_destroy(&row.bins, NULL);
}

TEST(other_percentiles_are_the_middles_of_their_bins)
{
	struct count_row whole = { .bin_kind = NUMBER_WHOLE }, real = { .bin_kind = NUMBER_REAL };
	add(&whole, bin_of_integer(1030, false), 1);
	add(&real, bin_of_double(1.01), 1);
	assert_true(count_row_percentile(&whole, 0.5) == (1024 + 1151) / 2.0);
	assert_true(count_row_percentile(&real, 0.5) == (1 + 1.125) / 2);
	map_destroy(&whole.bins, NULL);
	map_destroy(&real.bins, NULL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(bins_in_order_leave_no_gap),
		cmocka_unit_test(a_value_lies_within_its_bin),
		cmocka_unit_test(percentiles_of_small_integers_are_exact),
		cmocka_unit_test(other_percentiles_are_the_middles_of_their_bins),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
