#include "base/document.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "unit.h"

static void write_session(struct document *document, const char *name)
{
	document_open_object(document, "session");
	document_title(document, "name", name);
	document_text(document, "path", NULL);
	document_open_list(document, "channels");
	for (int i = 0; i < 2; i++) {
		document_open_object(document, "channel");
		document_signed(document, "id", -i);
		document_close(document);
	}
	document_close(document);
	document_plain(document, "!");
	document_bool(document, "started", true);
	document_close(document);
}

static void expect(enum document_format format, const char *name, const char *expected)
{
	scoped_text struct text out = { 0 };
	struct document document = { &out, .format = format };
	write_session(&document, name);
	assert_string_equal(text_string(&out), expected);
	assert_false(document.has_failed);
}

TEST(each_format_punctuates_and_escapes)
{
	expect(DOCUMENT_JSON, "a\"[",
	       "{\"name\": \"a\\\"[\", \"path\": null, \"channels\": [{\"id\": 0}, {\"id\": -1}], "
	       "\"started\": true}\n");
	expect(DOCUMENT_PLAIN, "a\n", "a\\n, id: 0, id: -1!, started: true\n");
	expect(DOCUMENT_XML, "<a&\n",
	       "<session>\n"
	       "\t<name>&lt;a&amp;&#10;</name>\n"
	       "\t<channels>\n"
	       "\t\t<channel>\n\t\t\t<id>0</id>\n\t\t</channel>\n"
	       "\t\t<channel>\n\t\t\t<id>-1</id>\n\t\t</channel>\n"
	       "\t</channels>\n"
	       "\t<started>true</started>\n"
	       "</session>\n");
}

TEST(xml_says_when_it_cannot_hold_a_character)
{
	scoped_text struct text out = { 0 };
	struct document document = { &out, .format = DOCUMENT_XML };
	write_session(&document, "\033");
	assert_true(document.has_failed);
}

TEST(a_finished_line_of_json_takes_more_members)
{
	scoped_text struct text out = { 0 };
	text_puts(&out, "{\"a\": 1}\n");
	struct document document = document_reopen_json(&out);
	document_strings(&document, "b", &(struct strings){ (char *[]){ "x", "y" }, 2 });
	document_close(&document);
	assert_string_equal(text_string(&out), "{\"a\": 1, \"b\": [\"x\", \"y\"]}\n");
}

TEST(a_list_of_strings_does_not_end_the_line)
{
	scoped_text struct text out = { 0 };
	struct document document = { .out = &out };
	document_strings(&document, "none", &(struct strings){ 0 });
	document_strings(&document, "b", &(struct strings){ (char *[]){ "x", "y" }, 2 });
	assert_string_equal(text_string(&out), ", b: x y");
}

static bool aborts(unsigned opened, unsigned closed)
{
	pid_t child = fork();
	if (child == 0) {
		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		signal(SIGABRT, SIG_DFL);
		struct document document = { .out = &(struct text){ 0 } };
		while (opened--)
			document_open_list(&document, NULL);
		while (closed--)
			document_close(&document);
		_exit(0);
	}
	int status = 0;
	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
}

TEST(the_depth_cannot_leave_its_range)
{
	assert_false(aborts(DOCUMENT_DEPTH_MAX, DOCUMENT_DEPTH_MAX));
	assert_true(aborts(DOCUMENT_DEPTH_MAX + 1, 0));
	assert_true(aborts(1, 2));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_format_punctuates_and_escapes),
		cmocka_unit_test(xml_says_when_it_cannot_hold_a_character),
		cmocka_unit_test(a_finished_line_of_json_takes_more_members),
		cmocka_unit_test(a_list_of_strings_does_not_end_the_line),
		cmocka_unit_test(the_depth_cannot_leave_its_range),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
