#include "ctf/layout.h"

#include <stdlib.h>
#include <sys/param.h>

enum { FIELDS_MAX = 1024 };

struct builder {
	struct layout *layout;
	enum tsdl_order native;
	size_t *budget;
	unsigned align; /* that a structure asks of its first step */
};

static const char *unguarded(const char *name)
{
	return name + (*name == '_');
}

static struct error *describe_array(struct builder *builder, const struct tsdl_type *type,
				    const char *prefix, struct step *step)
{
	const struct tsdl_type *element = type->element;
	bool is_whole = element->kind == TSDL_NUMBER && !(element->bits % 8) &&
			powerof2(element->bits) && !(element->align % 8) &&
			element->align <= element->bits;
	if ((!is_whole && element->kind != TSDL_STRING) || type->length > UINT32_MAX)
		return error_new("weft reads only arrays of whole numbers or of strings");
	step->type.shape = !is_whole		 ? SHAPE_STRINGS :
			   element->is_character ? SHAPE_TEXT :
			   element->is_byte	 ? SHAPE_BYTES :
						   SHAPE_ARRAY;
	step->length = type->length;
	if (!type->path)
		return NULL;

	scoped_free char *sibling = xasprintf("%s%s", prefix, unguarded(type->path));
	int index = layout_find(builder->layout, sibling);
	if (index < 0)
		index = layout_find(builder->layout, unguarded(type->path));
	if (index < 0)
		return error_new("its length '%.80s' is no earlier field", type->path);
	step->is_counted = true;
	step->length = index;
	return NULL;
}

static struct error *add_field(struct builder *builder, const struct tsdl_type *type,
			       const char *prefix, const char *name)
{
	const struct tsdl_type *number = type->kind == TSDL_ARRAY ? type->element : type;
	struct layout *layout = builder->layout;
	struct step step = {
		.type = { type->is_missing	    ? SHAPE_MISSING :
			  type->kind == TSDL_STRING ? SHAPE_STRING :
						      SHAPE_NUMBER,
			  number->style, MAX((number->bits + 7) / 8, 1), number->is_signed },
		.big_endian = (number->order ? number->order : builder->native) == ORDER_BIG,
		.bits = number->bits,
		.align = MAX(builder->align, type->align),
		.index = layout->step_count,
	};
	builder->align = 1;
	struct error *err = NULL;
	if (type->kind == TSDL_VARIANT)
		err = error_new("weft reads variants only in an event's header");
	else if (type->kind == TSDL_ARRAY)
		err = describe_array(builder, type, prefix, &step);
	if (err)
		return error_context(err, "field '%.80s'", name);

	*array_push(layout->steps, layout->step_count) = step;
	struct field *field = array_push(layout->fields, layout->field_count);
	*field = (struct field){ xstrdup(name), step.type,
				 .labels = xcalloc(number->label_count, sizeof(struct label)),
				 .label_count = number->label_count };
	for (size_t i = 0; i < number->label_count; i++) {
		field->labels[i] = number->labels[i];
		field->labels[i].name = xstrdup(number->labels[i].name);
		*builder->budget -= MIN(*builder->budget, 1 + strlen(field->labels[i].name) / 64);
	}
	return NULL;
}

static struct error *add_members(struct builder *builder, const struct tsdl_type *type,
				 size_t count, const char *prefix)
{
	struct error *err = NULL;
	for (size_t i = 0; i < MIN(count, type->members.count) && !err; i++) {
		const struct tsdl_entry *member = &type->members.items[i];
		bool nested = member->type->kind == TSDL_STRUCT;
		scoped_free char *name =
			xasprintf("%s%s%s", prefix, unguarded(member->key), nested ? "." : "");
		size_t cost = 1 + strlen(name) / 64;
		if (*builder->budget < cost || builder->layout->step_count == FIELDS_MAX)
			return error_new("it describes too many fields");
		*builder->budget -= cost;
		if (nested)
			builder->align = MAX(builder->align, member->type->align);
		err = nested ? add_members(builder, member->type, SIZE_MAX, name) :
			       add_field(builder, member->type, prefix, name);
	}
	return err;
}

/* Moves the values that are only lengths behind the others. */
static void hide_lengths(struct layout *layout)
{
	scoped_free bool *is_length = xcalloc(layout->step_count, sizeof(*is_length));
	for (const struct step *step = layout->steps; step < layout->steps + layout->step_count;
	     step++)
		if (step->is_counted && *layout->fields[step->length].name == '_')
			is_length[step->length] = true;

	size_t shown = 0, last = layout->step_count;
	for (size_t i = 0; i < layout->step_count; i++) {
		struct step *step = &layout->steps[i];
		step->index = is_length[i] ? --last : shown++;
		if (step->is_counted)
			step->length = layout->steps[step->length].index;
		if (is_length[i])
			field_destroy(&layout->fields[i]);
		else
			layout->fields[step->index] = layout->fields[i];
	}
	layout->field_count = shown;
}

struct error *layout_init(struct layout *layout, const struct tsdl_type *type, size_t count,
			  enum tsdl_order native, size_t *budget)
{
	*layout = (struct layout){ .align = type ? type->align : 1 };
	if (!type)
		return NULL;
	if (type->kind != TSDL_STRUCT)
		return error_new("expected a struct");
	struct builder builder = { layout, native, budget, 1 };
	struct error *err = add_members(&builder, type, count, "");
	if (!err && layout->steps)
		hide_lengths(layout);
	return err;
}

void layout_destroy(struct layout *layout)
{
	for (size_t i = 0; i < layout->field_count; i++)
		field_destroy(&layout->fields[i]);
	free(layout->fields);
	free(layout->steps);
}

int layout_find(const struct layout *layout, const char *name)
{
	for (size_t i = layout->field_count; i-- > 0;)
		if (layout->fields[i].type.shape == SHAPE_NUMBER &&
		    strcmp(layout->fields[i].name, name) == 0)
			return (int)i;
	return -1;
}

unsigned layout_bits(const struct layout *layout, int index)
{
	for (size_t i = 0; i < layout->step_count; i++)
		if ((int)layout->steps[i].index == index)
			return layout->steps[i].bits;
	return 0;
}

static inline uint64_t read_number(const struct step *step, const char *data, uint64_t at)
{
	// Any 64 bits lie within two words. They are gathered at the top, and then shifted down.
	uint64_t words[2];
	memcpy(words, data + at / 8, sizeof(words));
	unsigned skew = at % 8;
	unsigned spare = 64 - step->bits;
	uint64_t top;
	if (step->big_endian)
		top = __builtin_bswap64(words[0]) << skew |
		      (skew ? __builtin_bswap64(words[1]) >> (64 - skew) : 0);
	else
		top = (words[0] >> skew | (skew ? words[1] << (64 - skew) : 0)) << spare;
	if (step->type.is_signed && step->type.style != STYLE_FLOAT)
		return (uint64_t)((int64_t)top >> spare);
	return top >> spare;
}

static void swap_elements(char *data, size_t count, size_t size)
{
	for (char *element = data; count--; element += size) {
		for (size_t i = 0; i < size / 2; i++) {
			char byte = element[i];
			element[i] = element[size - 1 - i];
			element[size - 1 - i] = byte;
		}
	}
}

/* More than left, if they are not all there. */
static size_t measure_strings(const char *data, size_t left, uint64_t count)
{
	size_t size = 0;
	for (; count && size <= left; count--)
		size += strnlen(data + size, left - size) + 1;
	return size;
}

bool layout_read(const struct layout *layout, struct bit_cursor *cursor, struct value *values)
{
	uint64_t at = (cursor->at + layout->align - 1) & -(uint64_t)layout->align;
	for (size_t i = 0; i < layout->step_count; i++) {
		const struct step *step = &layout->steps[i];
		struct value *value = &values[step->index];
		at = (at + step->align - 1) & -(uint64_t)step->align;
		if (at > cursor->end)
			return false;
		if (step->type.shape == SHAPE_NUMBER) {
			value->number = read_number(step, cursor->data, at);
			at += step->bits;
			continue;
		}

		size_t left = (cursor->end - at) / 8;
		char *data = cursor->data + at / 8;
		value->data = data;
		if (step->type.shape == SHAPE_STRING || step->type.shape == SHAPE_MISSING) {
			value->count = strnlen(data, left);
			at += 8 * (value->count + 1);
			continue;
		}
		value->count = step->is_counted ? values[step->length].number : step->length;
		if (step->type.shape == SHAPE_STRINGS) {
			value->count = measure_strings(data, left, value->count);
			at += 8 * value->count;
			continue;
		}
		if (value->count > left || value->count * step->type.size > left)
			return false;
		at += value->count * step->bits;
		if (step->big_endian)
			swap_elements(data, value->count, step->type.size);
		if (step->type.shape == SHAPE_TEXT)
			value->count = strnlen(data, value->count);
	}
	cursor->at = at;
	return at <= cursor->end;
}
