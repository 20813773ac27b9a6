#include "runtime/event/declaration.h"

#include <string.h>

static const struct {
	char name[7];
	struct field_type type;
} types[] = {
	{ "u8", { SHAPE_NUMBER, STYLE_DECIMAL, 1, false } },
	{ "u16", { SHAPE_NUMBER, STYLE_DECIMAL, 2, false } },
	{ "u32", { SHAPE_NUMBER, STYLE_DECIMAL, 4, false } },
	{ "u64", { SHAPE_NUMBER, STYLE_DECIMAL, 8, false } },
	{ "i8", { SHAPE_NUMBER, STYLE_DECIMAL, 1, true } },
	{ "i16", { SHAPE_NUMBER, STYLE_DECIMAL, 2, true } },
	{ "i32", { SHAPE_NUMBER, STYLE_DECIMAL, 4, true } },
	{ "i64", { SHAPE_NUMBER, STYLE_DECIMAL, 8, true } },
	{ "ihex8", { SHAPE_NUMBER, STYLE_HEX, 1, true } },
	{ "ihex16", { SHAPE_NUMBER, STYLE_HEX, 2, true } },
	{ "ihex32", { SHAPE_NUMBER, STYLE_HEX, 4, true } },
	{ "ihex64", { SHAPE_NUMBER, STYLE_HEX, 8, true } },
	{ "hex8", { SHAPE_NUMBER, STYLE_HEX, 1, false } },
	{ "hex16", { SHAPE_NUMBER, STYLE_HEX, 2, false } },
	{ "hex32", { SHAPE_NUMBER, STYLE_HEX, 4, false } },
	{ "hex64", { SHAPE_NUMBER, STYLE_HEX, 8, false } },
	{ "bool", { SHAPE_NUMBER, STYLE_BOOL, 1, false } },
	{ "f32", { SHAPE_NUMBER, STYLE_FLOAT, 4, true } },
	{ "f64", { SHAPE_NUMBER, STYLE_FLOAT, 8, true } },
	{ "ptr", { SHAPE_NUMBER, STYLE_POINTER, 8, false } },
	{ "enum", { SHAPE_NUMBER, STYLE_ENUM, 8, true } },
	{ "uenum", { SHAPE_NUMBER, STYLE_ENUM, 8, false } },
	{ "string", { SHAPE_STRING, STYLE_DECIMAL, 1, false } },
	{ "text", { SHAPE_TEXT, STYLE_DECIMAL, 1, false } },
	{ "bytes", { SHAPE_BYTES, STYLE_HEX, 1, false } },
};

enum { TYPE_COUNT = sizeof(types) / sizeof(types[0]) };

static struct substring part_take(const char **at)
{
	struct substring part = { *at, 0 };
	while (part.text[part.length] && part.text[part.length] != '.')
		part.length++;
	*at += part.length + (part.text[part.length] == '.');
	return part;
}

static bool part_strip(struct substring *part, const char *prefix)
{
	size_t length = strlen(prefix);
	if (part->length < length || strncmp(part->text, prefix, length) != 0)
		return false;
	*part = (struct substring){ part->text + length, part->length - length };
	return true;
}

static bool type_parse(struct substring part, struct field_type *ret)
{
	bool array = part_strip(&part, "array_");
	if (!array && part_strip(&part, "enum_"))
		part = (struct substring){ "enum", 4 };
	for (size_t i = 0; i < TYPE_COUNT; i++) {
		if (!substring_equals(part, types[i].name))
			continue;
		*ret = types[i].type;
		if (array)
			ret->shape = SHAPE_ARRAY;
		return !array || (types[i].type.shape == SHAPE_NUMBER && ret->style != STYLE_ENUM);
	}
	return false;
}

static bool field_parse(struct substring part, struct declaration *declaration)
{
	unsigned index = declaration->field_count, length = 0;
	declaration->unwritten |= (uint32_t)part_strip(&part, "unwritten_") << index;
	bool is_fixed = part_strip(&part, "fixed");
	for (; is_fixed && *part.text >= '0' && *part.text <= '9' && length <= FIXED_BYTES_MAX;
	     part.text++, part.length--)
		length = 10 * length + *part.text - '0';
	const struct field_type *type = &declaration->types[index];
	declaration->lengths[index] = length;
	return (!is_fixed || part_strip(&part, "_")) &&
	       type_parse(part, &declaration->types[index]) &&
	       (!is_fixed || (length && length * type->size <= FIXED_BYTES_MAX &&
			      type->shape != SHAPE_NUMBER && type->shape != SHAPE_STRING));
}

static bool level_take(struct substring part, int *ret)
{
	*ret = LEVEL_ANY;
	if (substring_equals(part, "any"))
		return true;
	*ret = 0;
	for (size_t i = 0; i < part.length && *ret <= LEVEL_LAST; i++) {
		if (part.text[i] < '0' || part.text[i] > '9')
			return false;
		*ret = *ret * 10 + part.text[i] - '0';
	}
	return part.length && *ret <= LEVEL_LAST;
}

bool declaration_parse(const char *text, struct declaration *ret)
{
	struct substring kind = part_take(&text);
	ret->is_span = substring_equals(kind, "span");
	ret->is_refused = substring_equals(kind, "refused");
	ret->unwritten = 0;
	if ((!ret->is_span && !ret->is_refused && !substring_equals(kind, "event")) ||
	    !level_take(part_take(&text), &ret->level))
		return false;
	ret->provider = part_take(&text);
	ret->name = part_take(&text);
	ret->fields = text;
	for (ret->field_count = 0; *text && !ret->is_refused; ret->field_count++) {
		if (ret->field_count == DECLARED_FIELDS_MAX ||
		    !field_parse(part_take(&text), ret) || !part_take(&text).length)
			return false;
	}
	return ret->provider.length && ret->name.length;
}

struct substring declaration_next_field(const char **fields)
{
	part_take(fields);
	return part_take(fields);
}

const char *declaration_number_name(struct field_type type)
{
	for (size_t i = 0; i < TYPE_COUNT; i++) {
		struct field_type known = types[i].type;
		if (known.shape == SHAPE_NUMBER && known.style == type.style &&
		    known.size == type.size && known.is_signed == type.is_signed)
			return types[i].name;
	}
	return "number";
}
