/* Tests the matching of event names against patterns, and the parser of declarations. */
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

#include "runtime/event/name_match.h"
#include "unit.h"

/* Writes the `n`th string over `alphabet`, counting the shortest strings first. */
static void nth_string(char *into, unsigned n, const char *alphabet)
{
	for (unsigned base = strlen(alphabet); n; n = (n - 1) / base)
		*into++ = alphabet[(n - 1) % base];
	*into = '\0';
}

TEST(every_short_pattern_agrees_with_fnmatch)
{
	for (unsigned p = 1; p < 5461; p++) {
		char pattern[16], list[20];
		nth_string(pattern, p, "ab:*");
		struct matcher matcher = { .names = { list, sprintf(list, "%s\n", pattern) } };
		for (unsigned n = 0; n < 6 * 14; n++) {
			char provider[4], name[4], whole[12];
			nth_string(provider, 1 + n % 6, "ab");
			nth_string(name, 1 + n / 6, "ab");
			sprintf(whole, "%s:%s", provider, name);
			struct event_name event = { { provider, strlen(provider) },
						    { name, strlen(name) },
						    PHASE_INSTANT };
			assert_int_equal(matcher_selects(&matcher, &event, 0),
					 fnmatch(pattern, whole, 0) == 0);
		}
	}
}

TEST(malformed_declarations_are_refused)
{
	const char *const texts[] = {
		"",
		"event.13.a",
		"thing.13.a.b",
		"event.15.a.b",
		"event..a.b",
		"event.99999999999999999999.a.b",
		"event.13.a.b.u64",
		"event.13.a.b.u128.n",
		"event.13.a.b.array_string.n",
		"event.13.a.b.array_enum.n",
	};
	struct declaration declaration;
	assert_true(declaration_parse("span.0.a.b.array_f32.n.enum_door.d", &declaration));
	assert_int_equal(declaration.field_count, 2);
	for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
		assert_false(declaration_parse(texts[i], &declaration));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_short_pattern_agrees_with_fnmatch),
		cmocka_unit_test(malformed_declarations_are_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
