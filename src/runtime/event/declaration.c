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

static struct word word_take(const char **at)
{
	struct word word = { *at, 0 };
	while (word.text[word.length] && word.text[word.length] != '.')
		word.length++;
	*at += word.length + (word.text[word.length] == '.');
	return word;
}

static bool word_strip(struct word *word, const char *prefix)
{
	size_t length = strlen(prefix);
	if (word->length < length || strncmp(word->text, prefix, length) != 0)
		return false;
	*word = (struct word){ word->text + length, word->length - length };
	return true;
}

static bool type_parse(struct word word, struct field_type *ret)
{
	bool array = word_strip(&word, "array_");
	if (!array && word_strip(&word, "enum_"))
		word = (struct word){ "enum", 4 };
	for (size_t i = 0; i < TYPE_COUNT; i++) {
		if (!word_equals(word, types[i].name))
			continue;
		*ret = types[i].type;
		if (array)
			ret->shape = SHAPE_ARRAY;
		return !array || (types[i].type.shape == SHAPE_NUMBER && ret->style != STYLE_ENUM);
	}
	return false;
}

static bool field_parse(struct word word, struct declaration *declaration)
{
	unsigned index = declaration->field_count, length = 0;
	declaration->unwritten |= (uint32_t)word_strip(&word, "unwritten_") << index;
	bool is_fixed = word_strip(&word, "fixed");
	for (; is_fixed && *word.text >= '0' && *word.text <= '9' && length <= FIXED_BYTES_MAX;
	     word.text++, word.length--)
		length = 10 * length + *word.text - '0';
	const struct field_type *type = &declaration->types[index];
	declaration->lengths[index] = length;
	return (!is_fixed || word_strip(&word, "_")) &&
	       type_parse(word, &declaration->types[index]) &&
	       (!is_fixed || (length && length * type->size <= FIXED_BYTES_MAX &&
			      type->shape != SHAPE_NUMBER && type->shape != SHAPE_STRING));
}

static bool level_take(struct word word, int *ret)
{
	*ret = LEVEL_ANY;
	if (word_equals(word, "any"))
		return true;
	*ret = 0;
	for (size_t i = 0; i < word.length && *ret <= LEVEL_LAST; i++) {
		if (word.text[i] < '0' || word.text[i] > '9')
			return false;
		*ret = *ret * 10 + word.text[i] - '0';
	}
	return word.length && *ret <= LEVEL_LAST;
}

bool declaration_parse(const char *text, struct declaration *ret)
{
	struct word kind = word_take(&text);
	ret->is_span = word_equals(kind, "span");
	ret->is_refused = word_equals(kind, "refused");
	ret->unwritten = 0;
	if ((!ret->is_span && !ret->is_refused && !word_equals(kind, "event")) ||
	    !level_take(word_take(&text), &ret->level))
		return false;
	ret->provider = word_take(&text);
	ret->name = word_take(&text);
	ret->fields = text;
	for (ret->field_count = 0; *text && !ret->is_refused; ret->field_count++) {
		if (ret->field_count == DECLARED_FIELDS_MAX ||
		    !field_parse(word_take(&text), ret) || !word_take(&text).length)
			return false;
	}
	return ret->provider.length && ret->name.length;
}

struct word declaration_next_field(const char **fields)
{
	word_take(fields);
	return word_take(fields);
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
