/* Events that are defined at run time. */
#include <errno.h>

#include "common.h"

#define COUNT(array) (sizeof(array) / sizeof(*(array)))

static struct weft_definition definition_of(const char *name, const struct weft_field *fields,
					    size_t count)
{
	return (struct weft_definition){ sizeof(struct weft_definition),
					 "late",
					 name,
					 WEFT_INFO,
					 0,
					 fields,
					 count,
					 sizeof(*fields) };
}

static int refusal(struct weft_field field)
{
	struct weft_definition definition = definition_of("bad", &field, 1);
	return weft_define(&definition) ? 0 : errno;
}

static void check_mistakes(void)
{
	check(refusal((struct weft_field){ "a.b", .type = "u8" }) == EINVAL);
	check(refusal((struct weft_field){ "a", .type = "u7" }) == EINVAL);
	check(refusal((struct weft_field){ "a", .type = "string[]" }) == EINVAL);
	check(refusal((struct weft_field){ "a", .type = NULL }) == EINVAL);
	check(refusal((struct weft_field){ "a", "u64[]", .length = 129 }) == EINVAL);
	check(refusal((struct weft_field){ "a", "u8", .flags = 1 << 20 }) == ENOTSUP);
	// As from a later header.
	struct {
		struct weft_definition known;
		uint64_t more;
	} later = { definition_of("later", NULL, 0), 0 };
	later.known.size = sizeof(later);
	check(weft_define(&later.known));
	later.more = 1;
	check(!weft_define(&later.known) && errno == ENOTSUP);
	weft_defined_emit(NULL, NULL, 0);
}

int main(void)
{
	check_mistakes();
	char label[] = "low";
	const struct weft_range ranges[] = { { label, 0, 9 }, { "top", -1, -1 } };
	const struct weft_field fields[] = {
		{ "small", .type = "i8" },
		{ "real", .type = "f32" },
		{ "name", .type = "string" },
		{ "pair", "u16[]", .length = 2 },
		{ "list", .type = "f64[]" },
		{ "level", "uenum", .labels = ranges, COUNT(ranges) },
		{ "secret", "u32", .flags = WEFT_UNWRITTEN },
	};
	struct weft_definition definition = definition_of("mixed", fields, COUNT(fields));
	struct weft_defined *event = weft_define(&definition);
	check(event && weft_define(&definition) == event);
	*label = 'X';
	for (int64_t n = 0; n < 3; n++) {
		const struct weft_value values[] = {
			{ .as.integer = 254 + n },
			{ .as.real = 0.5 },
			{ .as.pointer = "tea" },
			{ .as.pointer = (const uint16_t[]){ 4, 5 } },
			{ .as.pointer = (const double[]){ 1.5, 2.5 }, n },
			{ .as.integer = 5 * n - 1 },
			{ .as.integer = n },
		};
		weft_defined_emit(event, values, COUNT(values));
	}
	weft_defined_emit(event, NULL, 0);
	return 0;
}
