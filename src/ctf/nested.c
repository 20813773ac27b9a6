#include "ctf/nested.h"

#include <stdlib.h>

/* Types can be empty, so the work is bounded by what has been read. */
enum { NODES_FREE = 1024, NODES_PER_BIT = 4 };

/* A number that a later length or tag may name. */
struct known {
	const char *name;
	struct field field;
	uint64_t number;
};

struct walk {
	const struct layout *layout;
	const struct value *values;
	const struct bit_cursor *cursor;
	uint64_t start;
	uint64_t at;
	uint64_t nodes;
	struct text known;
	struct text out;
};

static bool look_up(const struct walk *walk, const char *path, struct known *ret)
{
	const char *name = tsdl_unguard(path ? path : "");
	const struct known *known = (const void *)walk->known.data;
	for (size_t i = walk->known.length / sizeof(*known); i-- > 0;) {
		*ret = known[i];
		if (strcmp(ret->name, name) == 0)
			return true;
	}
	int index = layout_find(walk->layout, name);
	if (index >= 0)
		*ret = (struct known){ name, walk->layout->fields[index],
				       walk->values[index].number };
	return index >= 0;
}

static bool read_number(struct walk *walk, const struct tsdl_type *type, const char *name)
{
	struct known known = {
		name,
		{ .type = { SHAPE_NUMBER, type->style, (type->bits + 7) / 8, type->is_signed },
		  .labels = type->labels,
		  .label_count = type->label_count },
		bits_read(walk->cursor->data, walk->at, type->bits,
			  type->order ? type->order == ORDER_BIG : walk->layout->is_big_endian,
			  type->is_signed && type->style != STYLE_FLOAT),
	};
	walk->at += type->bits;
	if (name)
		text_add(&walk->known, &known, sizeof(known));
	if (type->style == STYLE_FLOAT)
		text_printf(&walk->out, "%.17g", value_float(known.number, known.field.type));
	else if (type->is_signed)
		text_signed(&walk->out, (int64_t)known.number);
	else
		text_unsigned(&walk->out, known.number, 0);
	return true;
}

static bool read_type(struct walk *walk, const struct tsdl_type *type, const char *name);

static bool read_members(struct walk *walk, const struct tsdl_entries *members)
{
	size_t outer = walk->known.length;
	text_putc(&walk->out, '{');
	for (size_t i = 0; i < members->count; i++) {
		const char *name = tsdl_unguard(members->items[i].key);
		text_printf(&walk->out, "%s%.200s=", i ? "," : "", name);
		if (!read_type(walk, members->items[i].type, name))
			return false;
	}
	text_putc(&walk->out, '}');
	walk->known.length = outer;
	return true;
}

static bool read_variant(struct walk *walk, const struct tsdl_type *type)
{
	struct known tag;
	const char *label = look_up(walk, type->path, &tag) ? field_label(&tag.field, tag.number) :
							      NULL;
	for (size_t i = 0; label && i < type->members.count; i++)
		if (strcmp(tsdl_unguard(type->members.items[i].key), tsdl_unguard(label)) == 0)
			return read_type(walk, type->members.items[i].type, NULL);
	return false;
}

static bool read_array(struct walk *walk, const struct tsdl_type *type)
{
	struct known length = { .number = type->length };
	if (type->path && !look_up(walk, type->path, &length))
		return false;
	text_putc(&walk->out, '[');
	for (uint64_t i = 0; i < length.number; i++) {
		text_puts(&walk->out, i ? "," : "");
		if (!read_type(walk, type->element, NULL))
			return false;
	}
	text_putc(&walk->out, ']');
	return true;
}

/* The parser has bounded the depth. */
static bool read_type(struct walk *walk, const struct tsdl_type *type, const char *name)
{
	walk->at = bits_align(walk->at, type->align);
	if (walk->at > walk->cursor->end ||
	    ++walk->nodes > NODES_FREE + NODES_PER_BIT * (walk->at - walk->start))
		return false;
	switch (type->kind) {
	case TSDL_NUMBER:
		return read_number(walk, type, name);
	case TSDL_STRUCT:
		return read_members(walk, &type->members);
	case TSDL_VARIANT:
		return read_variant(walk, type);
	case TSDL_ARRAY:
		return read_array(walk, type);
	default:
		break;
	}
	const char *text = walk->cursor->data + walk->at / 8;
	size_t length = strnlen(text, (walk->cursor->end - walk->at) / 8);
	text_add(&walk->out, text, length);
	walk->at += 8 * (length + 1);
	return true;
}

uint64_t nested_read(const struct layout *layout, const struct step *step,
		     const struct bit_cursor *cursor, uint64_t at, struct value *values)
{
	struct walk walk = { layout, values, cursor, at, .at = at };
	bool is_whole = read_type(&walk, step->nested, NULL);
	text_destroy(&walk.known);
	values[step->index].count = walk.out.length;
	values[step->index].data = *array_push(cursor->texts->items, cursor->texts->count) =
		text_take(&walk.out);
	return is_whole ? walk.at : cursor->end + 1;
}
