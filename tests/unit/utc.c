/* Checks the conversions of dates against the C library's, in a zone without leap seconds. */
#include "base/utc.h"

#include <stdlib.h>

#include "unit.h"

static void check(time_t seconds)
{
	struct tm ours, theirs;
	utc_from_seconds(seconds, &ours);
	gmtime_r(&seconds, &theirs);
	assert_int_equal(ours.tm_year, theirs.tm_year);
	assert_int_equal(ours.tm_mon, theirs.tm_mon);
	assert_int_equal(ours.tm_mday, theirs.tm_mday);
	assert_int_equal(ours.tm_hour, theirs.tm_hour);
	assert_int_equal(ours.tm_min, theirs.tm_min);
	assert_int_equal(ours.tm_sec, theirs.tm_sec);
	assert_int_equal(utc_to_seconds(&ours), seconds);
}

/* This covers all that 64 bits of nanoseconds can hold, signed or not. */
TEST(every_day_from_1670_to_2570_is_right)
{
	setenv("TZ", "UTC0", 1);
	tzset();
	for (time_t day = -300L * 366; day < 600L * 366; day++) {
		check(day * 86400 - 1);
		check(day * 86400 + labs(day) % 86400);
	}
}

TEST(a_day_or_a_time_out_of_range_carries_over)
{
	const struct tm first_of_march = { .tm_year = 123, .tm_mon = 2, .tm_mday = 1 };
	const struct tm too_late[] = {
		{ .tm_year = 123, .tm_mon = 1, .tm_mday = 29 },
		{ .tm_year = 123,
		  .tm_mon = 1,
		  .tm_mday = 28,
		  .tm_hour = 23,
		  .tm_min = 59,
		  .tm_sec = 60 },
	};
	assert_int_equal(utc_to_seconds(&too_late[0]), utc_to_seconds(&first_of_march));
	assert_int_equal(utc_to_seconds(&too_late[1]), utc_to_seconds(&first_of_march));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_day_from_1670_to_2570_is_right),
		cmocka_unit_test(a_day_or_a_time_out_of_range_carries_over),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
