/* Checks which name is suggested for a mistyped one. */
#include "base/nearest_name.h"

#include "base/memory.h"
#include "unit.h"

/* Returns "" if nothing is suggested. */
static const char *suggestion(const char *typed)
{
	static const char *const names[] = { "read",	     "readv", "write",
					     "sched_switch", "vpid",  "vtid" };
	struct nearest_name nearest = { .typed = typed };
	for (size_t i = 0; i < COUNT_OF(names); i++)
		nearest_consider(&nearest, names[i]);
	return nearest.best ? nearest.best : "";
}

TEST(small_slips_are_corrected)
{
	assert_string_equal(suggestion("wrte"), "write");
	assert_string_equal(suggestion("writes"), "write");
	assert_string_equal(suggestion("WRITE"), "write");
	assert_string_equal(suggestion("cshed_siwthc"), "sched_switch");
}

TEST(the_closest_name_wins_and_then_the_first)
{
	assert_string_equal(suggestion("readvv"), "readv");
	assert_string_equal(suggestion("vid"), "vpid");
}

TEST(a_prefix_needs_four_letters)
{
	assert_string_equal(suggestion("sche"), "sched_switch");
	assert_string_equal(suggestion("sch"), "");
}

TEST(a_distant_name_is_not_suggested)
{
	assert_string_equal(suggestion(""), "");
	assert_string_equal(suggestion("mmap"), "");
	assert_string_equal(suggestion("sched_wakeup"), "");
	char very_long[300] = "";
	assert_string_equal(suggestion(memset(very_long, 'r', sizeof(very_long) - 1)), "");
}

TEST(the_other_advice_is_only_for_when_nothing_is_close)
{
	struct nearest_name nearest = { .typed = "raed" };
	struct error *err = nearest_advise(&nearest, error_new("unknown"), "see the list");
	assert_string_equal(err->message, "unknown; see the list");
	error_destroy(err);
	nearest_consider(&nearest, "read");
	err = nearest_advise(&nearest, error_new("unknown"), "see the list");
	assert_string_equal(err->message, "unknown; did you mean 'read'?");
	error_destroy(err);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(small_slips_are_corrected),
		cmocka_unit_test(the_closest_name_wins_and_then_the_first),
		cmocka_unit_test(a_prefix_needs_four_letters),
		cmocka_unit_test(a_distant_name_is_not_suggested),
		cmocka_unit_test(the_other_advice_is_only_for_when_nothing_is_close),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
