/* Checks that no bytes from a traced program pass through as control characters or markup. */
#include "base/escape.h"
#include "unit.h"

static void check(void (*escape)(struct text *, const char *, size_t), const char *text,
		  const char *expected)
{
	scoped_text struct text out = { 0 };
	escape(&out, text, strlen(text));
	assert_string_equal(text_string(&out), expected);
}

TEST(a_terminal_gets_no_control_characters)
{
	check(escape_terminal, "tea \"\\\" caf\u00e9 \U0001f375",
	      "tea \"\\\" caf\u00e9 \U0001f375");
	check(escape_terminal, "\x1b[2J\n\r\t\x7f", "\\x1b[2J\\n\\r\\t\\x7f");
	check(escape_terminal, "\xc2\x9b", "\\u009b");
	check(escape_terminal, "\xe2\x80\xae\xe2\x80\xac", "\\u202e\\u202c");
}

TEST(invalid_utf8_is_shown_byte_by_byte)
{
	check(escape_terminal, "\x80\xff", "\\x80\\xff");
	check(escape_terminal, "\xe2\x82", "\\xe2\\x82");		    // truncated
	check(escape_terminal, "\xc0\xaf", "\\xc0\\xaf");		    // overlong
	check(escape_terminal, "\xed\xa0\x80", "\\xed\\xa0\\x80");	    // a surrogate
	check(escape_terminal, "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"); // beyond Unicode
}

/* Long text is scanned eight bytes at a time, and a single byte is not. */
TEST(a_byte_is_escaped_alike_at_every_position)
{
	for (int byte = 0; byte < 256; byte++) {
		scoped_text struct text alone = { 0 };
		escape_quoted(&alone, &(char){ (char)byte }, 1);
		for (int position = 0; position < 17; position++) {
			char text[] = "abcdefghijklmnopq";
			scoped_text struct text out = { 0 }, expected = { 0 };
			text_printf(&expected, "\"%.*s%.*s%s\"", position, text,
				    (int)alone.length - 2, alone.data + 1, text + position + 1);
			text[position] = (char)byte;
			escape_quoted(&out, text, sizeof(text) - 1);
			assert_string_equal(text_string(&out), text_string(&expected));
		}
	}
}

TEST(json_and_xml_get_no_markup)
{
	check(escape_json, "", "\"\"");
	check(escape_json, "\"\\\n\x01\xff", "\"\\\"\\\\\\n\\u0001\\\\xff\"");
	check(escape_xml, "<a b='\"'>&\x01", "&#60;a b=&#39;&#34;&#39;&#62;&#38;\\x01");
}

TEST(a_csv_cell_is_never_a_formula)
{
	check(escape_csv, "", "\"\"");
	check(escape_csv, "a,\"b\"\n\x1b", "\"a,\"\"b\"\"\n\\x1b\"");
	check(escape_csv, "  =1+1", "\"'  =1+1\"");
	check(escape_csv, "'a", "\"''a\"");
	check(escape_csv, "1-1", "\"1-1\"");
}

TEST(a_word_has_no_space_and_reads_back)
{
	check(escape_word, "a b%\n\xff", "a%20b%25%0A%FF");
	check(escape_word, "", "%00");
	assert_string_equal(unescape_word((char[]){ "a%20b%25%0A%FF" }), "a b%\n\xff");
	assert_string_equal(unescape_word((char[]){ "%00" }), "");
	assert_string_equal(unescape_word((char[]){ "%zz%4" }), "%zz%4");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_terminal_gets_no_control_characters),
		cmocka_unit_test(invalid_utf8_is_shown_byte_by_byte),
		cmocka_unit_test(a_byte_is_escaped_alike_at_every_position),
		cmocka_unit_test(json_and_xml_get_no_markup),
		cmocka_unit_test(a_csv_cell_is_never_a_formula),
		cmocka_unit_test(a_word_has_no_space_and_reads_back),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
