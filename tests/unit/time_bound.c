#include "analysis/query/time_bound.h"

#include <stdlib.h>

#include "base/memory.h"
#include "unit.h"

#define SECOND INT64_C(1000000000)
#define HOUR (3600 * SECOND)
/* The trace's first event is at 2026-03-01T22:00:00Z, which is 5,000 s by the trace's clock. */
#define FIRST_WALL (1772402400 * SECOND)
#define FIRST_TIME (5000 * SECOND)

/* Returns the wall time that `text` names, in a zone that is three hours ahead of UTC. */
static int64_t resolved(const char *text)
{
	setenv("TZ", "TEST-3", 1);
	tzset();
	struct time_bound bound;
	assert_null(time_bound_parse(text, &bound));
	return time_bound_resolve(&bound, FIRST_WALL, FIRST_TIME);
}

TEST(a_duration_is_an_offset_from_the_first_event)
{
	assert_int_equal(resolved("1.5s"), FIRST_WALL + 1500000000);
	assert_int_equal(resolved("999999999"), FIRST_WALL + 999999999 * SECOND);
}

TEST(ten_digits_are_a_time_by_the_clock_of_the_trace)
{
	assert_int_equal(resolved("5000000000007"), FIRST_WALL + 7);
	assert_int_equal(resolved("1000000000"), FIRST_WALL - 4999 * SECOND);
}

TEST(a_date_is_local_unless_it_has_a_zone)
{
	assert_int_equal(resolved("2026-03-01T22:00:00Z"), FIRST_WALL);
	assert_int_equal(resolved("2026-03-01T23:00:00.000000001+01:00"), FIRST_WALL + 1);
	assert_int_equal(resolved("2026-03-02 01:00"), FIRST_WALL);
}

TEST(a_time_of_day_is_near_the_first_event)
{
	assert_int_equal(resolved("01:00:07.25"), FIRST_WALL + 7250000000);
	assert_int_equal(resolved("21:00Z"), FIRST_WALL - HOUR);
	assert_int_equal(resolved("01:00Z"), FIRST_WALL + 3 * HOUR);
}

TEST(times_out_of_range_saturate)
{
	assert_int_equal(resolved("9223372036854775807ns"), INT64_MAX);
	assert_int_equal(resolved("9999-01-01T00:00Z"), INT64_MAX);
	assert_int_equal(resolved("1000-01-01T00:00Z"), INT64_MIN);
}

TEST(nonsense_is_refused)
{
	const char *const texts[] = { "", "soon", "-1s", "25:00", "12:", "12:00x", "2026-03-01" };
	for (size_t i = 0; i < COUNT_OF(texts); i++) {
		struct error *err = time_bound_parse(texts[i], &(struct time_bound){ 0 });
		assert_non_null(err);
		error_destroy(err);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_duration_is_an_offset_from_the_first_event),
		cmocka_unit_test(ten_digits_are_a_time_by_the_clock_of_the_trace),
		cmocka_unit_test(a_date_is_local_unless_it_has_a_zone),
		cmocka_unit_test(a_time_of_day_is_near_the_first_event),
		cmocka_unit_test(times_out_of_range_saturate),
		cmocka_unit_test(nonsense_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
