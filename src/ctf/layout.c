#include "ctf/layout.h"

#include <stdlib.h>
#include <sys/param.h>

#include "ctf/nested.h"

enum { FIELDS_MAX = 1024 };

struct builder {
	struct layout *layout;
	enum tsdl_order native;
	size_t *budget;
	unsigned align; /* that a structure asks of its first step */
};

static bool is_whole_number(const struct tsdl_type *type)
{
	return type->kind == TSDL_NUMBER && !(type->bits % 8) && powerof2(type->bits) &&
	       !(type->align % 8) && type->align <= type->bits;
}

static bool is_nested(const struct tsdl_type *type)
{
	return type->kind == TSDL_VARIANT ||
	       (type->kind == TSDL_ARRAY && !is_whole_number(type->element) &&
		type->element->kind != TSDL_STRING);
}

static struct error *describe_array(struct builder *builder, const struct tsdl_type *type,
				    const char *prefix, struct step *step)
{
	const struct tsdl_type *element = type->element;
	bool is_whole = is_whole_number(element);
	if (type->length > UINT32_MAX)
		return error_new("it is too long");
	step->type.shape = !is_whole		 ? SHAPE_STRINGS :
			   element->is_character ? SHAPE_TEXT :
			   element->is_byte	 ? SHAPE_BYTES :
						   SHAPE_ARRAY;
	step->length = type->length;
	if (!type->path)
		return NULL;

	scoped_free char *sibling = xasprintf("%s%s", prefix, tsdl_unguard(type->path));
	int index = layout_find(builder->layout, sibling);
	if (index < 0)
		index = layout_find(builder->layout, tsdl_unguard(type->path));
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
	if (is_nested(type)) {
		step.type = (struct field_type)TYPE_STRING;
		step.nested = number = type;
		layout->has_nested = true;
	} else if (type->kind == TSDL_ARRAY) {
		err = describe_array(builder, type, prefix, &step);
	}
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
			xasprintf("%s%s%s", prefix, tsdl_unguard(member->key), nested ? "." : "");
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

static void find_fixed_steps(struct layout *layout)
{
	for (size_t i = 0; layout->steps && i < layout->step_count; i++) {
		const struct step *step = &layout->steps[i];
		if (step->type.shape != SHAPE_NUMBER || step->big_endian || step->bits % 8 ||
		    layout->align % 8 || step->index != layout->fixed_count)
			break;
		uint64_t at = bits_align(layout->fixed_bits, step->align);
		bool extends = step->type.is_signed && step->type.style != STYLE_FLOAT;
		*array_push(layout->fixed, layout->fixed_count) =
			(struct fixed_step){ UINT64_MAX >> (64 - step->bits),
					     (uint64_t)extends << (step->bits - 1), at / 8 };
		layout->fixed_bits = at + step->bits;
	}
	for (size_t count = layout->fixed_count; count < FIXED_LEAST;)
		*array_push(layout->fixed, count) = (struct fixed_step){ 0 };
}

struct error *layout_init(struct layout *layout, const struct tsdl_type *type, size_t count,
			  enum tsdl_order native, size_t *budget)
{
	*layout = (struct layout){ .align = type ? type->align : 1,
				   .is_big_endian = native == ORDER_BIG };
	if (!type)
		return NULL;
	if (type->kind != TSDL_STRUCT)
		return error_new("expected a struct");
	struct builder builder = { layout, native, budget, 1 };
	struct error *err = add_members(&builder, type, count, "");
	if (!err && layout->steps)
		hide_lengths(layout);
	find_fixed_steps(layout);
	return err;
}

void layout_destroy(struct layout *layout)
{
	for (size_t i = 0; i < layout->field_count; i++)
		field_destroy(&layout->fields[i]);
	free(layout->fields);
	free(layout->steps);
	free(layout->fixed);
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

uint64_t layout_read_rest(const struct layout *layout, const struct bit_cursor *cursor, uint64_t at,
			  struct value *values)
{
	for (size_t i = layout->fixed_count; i < layout->step_count; i++) {
		const struct step *step = &layout->steps[i];
		struct value *value = &values[step->index];
		at = bits_align(at, step->align);
		if (at > cursor->end)
			break;
		if (step->type.shape == SHAPE_NUMBER) {
			value->number =
				bits_read(cursor->data, at, step->bits, step->big_endian,
					  step->type.is_signed && step->type.style != STYLE_FLOAT);
			at += step->bits;
			continue;
		}
		if (step->nested) {
			at = nested_read(layout, step, cursor, at, values);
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
			return cursor->end + 1;
		at += value->count * step->bits;
		if (step->big_endian)
			swap_elements(data, value->count, step->type.size);
		if (step->type.shape == SHAPE_TEXT)
			value->count = strnlen(data, value->count);
	}
	return at;
}
