/* Checks the parsing and formatting of sizes, durations and counts. */
#include "base/units.h"
#include "unit.h"

static uint64_t parsed(struct error *(*parse)(const char *, uint64_t *), const char *text)
{
	uint64_t value;
	struct error *err = parse(text, &value);
	error_destroy(err);
	return err ? UINT64_MAX : value;
}

TEST(quantities_are_exact)
{
	assert_int_equal(parsed(size_parse, "4k"), 4096);
	assert_int_equal(parsed(size_parse, "1.5MiB"), 1572864);
	assert_int_equal(parsed(duration_parse, "2"), 2000000000);
	assert_int_equal(parsed(duration_parse, "0.000000001s"), 1);
	assert_int_equal(parsed(duration_parse, "1.5h"), 5400000000000);
	assert_int_equal(parsed(duration_parse, "9223372036854775807ns"), INT64_MAX);
}

TEST(nonsense_and_overflow_are_refused)
{
	const char *const texts[] = { "",
				      "s",
				      "-1s",
				      "1 s",
				      "1.2.3s",
				      "1e3",
				      "9223372036854775808ns",
				      "3000000h",
				      "0.00000000000000000000001s" };
	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
		assert_int_equal(parsed(duration_parse, texts[i]), UINT64_MAX);
}

TEST(formats)
{
	assert_string_equal(size_format(1023).text, "1023 B");
	assert_string_equal(size_format(1536).text, "1.5 KiB");
	assert_string_equal(size_format(16 * MIB).text, "16 MiB");
	assert_string_equal(count_format(999).text, "999");
	assert_string_equal(count_format(UINT64_MAX).text, "18,446,744,073,709,551,615");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(quantities_are_exact),
		cmocka_unit_test(nonsense_and_overflow_are_refused),
		cmocka_unit_test(formats),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
