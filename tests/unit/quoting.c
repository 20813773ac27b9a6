/* Checks the reading of quoted strings and lists in selectors. */
#include "event/quoting.h"

#include "base/escape.h"
#include "unit.h"

TEST(a_quoted_string_ends_at_its_first_unescaped_quote)
{
	assert_int_equal(quoted_length("\"\""), 2);
	assert_int_equal(quoted_length("\"a\":\"b\""), 3);
	assert_int_equal(quoted_length("\"a\\\"b\""), 6);
	assert_int_equal(quoted_length("\"a\\\\\"b\""), 5);
	assert_int_equal(quoted_length(""), 0);
	assert_int_equal(quoted_length("a\"b\""), 0);
	assert_int_equal(quoted_length("\"a"), 0);
	assert_int_equal(quoted_length("\"a\\"), 0);
}

static void check_decoding(const char *text, size_t length, const char *expected)
{
	scoped_free char *decoded = quoted_decode(text, length);
	assert_string_equal(decoded, expected);
}

static void check_round_trip(const char *text)
{
	scoped_text struct text quoted = { 0 };
	escape_quoted(&quoted, text, strlen(text));
	assert_int_equal(quoted_length(text_string(&quoted)), quoted.length);
	check_decoding(quoted.data + 1, quoted.length - 2, text);
}

TEST(whatever_is_quoted_reads_back)
{
	for (int first = 1; first < 256; first++)
		for (int second = 0; second < 256; second++)
			check_round_trip((char[]){ (char)first, (char)second, '4', '1', 0 });
	check_round_trip("\xe2\x80\xae\xe2\x80\xac");
}

TEST(an_unknown_incomplete_or_nul_escape_is_kept)
{
	const char *const texts[] = { "\\q", "a\\", "\\x4", "\\xzz", "\\u12", "\\x00", "\\u0000" };
	for (size_t i = 0; i < COUNT_OF(texts); i++)
		check_decoding(texts[i], strlen(texts[i]), texts[i]);
	check_decoding("\\x41", 3, "\\x4");
}

static void check_item(const char *item, const char *rest)
{
	scoped_free char *list = xasprintf("%s%s", item, rest);
	assert_int_equal(quoted_item_length(list), strlen(item));
}

TEST(an_item_ends_at_a_comma_outside_quotes_and_brackets)
{
	check_item("", ",a");
	check_item("read", ",write");
	check_item("f(int, map<int, int>)", ",g");
	check_item("\"a,(\"", ",b");
	check_item("operator>", ",b");
	check_item("\"a,b", "");
	check_item("f(a,b", "");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_quoted_string_ends_at_its_first_unescaped_quote),
		cmocka_unit_test(whatever_is_quoted_reads_back),
		cmocka_unit_test(an_unknown_incomplete_or_nul_escape_is_kept),
		cmocka_unit_test(an_item_ends_at_a_comma_outside_quotes_and_brackets),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
