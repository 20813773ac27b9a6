#include "ctf/read/layout.h"

#include <stdlib.h>
#include <sys/param.h>

#include "ctf/read/bit_cursor.h"

enum { FIELDS_MAX = 1 << 13 };

struct builder {
	struct layout *layout;
	enum byte_order native;
	size_t *budget;
	unsigned align; /* what the structures just entered demand of the next step */
};

/*
 * Returns whether an array of this class lies in the packet as it would in C, but for its byte
 * order.
 */
static bool is_whole_number(const struct field_class *class)
{
	return field_class_fits_word(class) && !(class->bits % 8) && powerof2(class->bits) &&
	       !(class->align % 8) && class->align <= class->bits;
}

/* Returns whether a class has none of the shapes of weft's fields, and so is shown as a string. */
static bool becomes_string(const struct field_class *class)
{
	const struct field_class *item = class->kind == FIELD_CLASS_ARRAY ? class->element : class;
	return item->kind != FIELD_CLASS_STRING && !field_class_fits_word(item);
}

/* Returns the earlier step of this layout that is a sequence's length, or NULL. */
static const struct layout_step *find_length(const struct layout *layout, const char *from,
					     const struct field_location *location)
{
	struct field_search search = field_search_begin(layout->scope, from, location);
	const struct layout_step *length = NULL;
	for (bool more = true; more && !length && search.scope == layout->scope;
	     more = field_search_next(&search))
		length = layout_find_step(layout, layout->step_count, &search);
	return length;
}

static void describe_array(const struct layout *layout, const struct field_class *class,
			   struct layout_step *step)
{
	const struct field_class *element = class->element;
	step->type.shape = element->kind == FIELD_CLASS_STRING ? SHAPE_STRINGS :
			   element->is_character	       ? SHAPE_TEXT :
			   element->is_byte		       ? SHAPE_BYTES :
								 SHAPE_ARRAY;
	while (!powerof2(step->type.size))
		step->type.size++;
	const struct layout_step *length =
		class->location.path ? find_length(layout, step->path, &class->location) : NULL;
	if ((element->kind != FIELD_CLASS_STRING && !is_whole_number(element)) ||
	    (class->location.path && !length) || class->length > UINT32_MAX) {
		step->nested = class;
		return;
	}
	step->is_counted = length;
	step->length = length ? length->index : class->length;
}

static void add_field(struct builder *builder, const struct field_class *class, const char *path,
		      const char *name, enum field_role role)
{
	const struct field_class *number = class->kind == FIELD_CLASS_ARRAY ? class->element :
									      class;
	struct layout *layout = builder->layout;
	struct layout_step step = {
		.type = { class->is_missing		    ? SHAPE_MISSING :
			  class->kind == FIELD_CLASS_STRING ? SHAPE_STRING :
							      SHAPE_NUMBER,
			  number->style, MAX((number->bits + 7) / 8, 1), number->is_signed },
		.big_endian = (number->order ? number->order : builder->native) == ORDER_BIG,
		.bits = number->bits,
		.role = role,
		.align = MAX(builder->align, class->align),
		.index = layout->step_count,
		.path = xstrdup(path),
		.clock = string_copy(class->clock),
	};
	builder->align = 1;
	if (becomes_string(class)) {
		static const struct field_class without_labels = { 0 };
		step.type = (struct field_type)TYPE_STRING;
		step.nested = class;
		number = &without_labels;
	} else if (class->kind == FIELD_CLASS_ARRAY) {
		describe_array(layout, class, &step);
	}
	layout->has_nested |= step.nested != NULL;

	*array_push(layout->steps, layout->step_count) = step;
	struct field *field = array_push(layout->fields, layout->field_count);
	*field = (struct field){ xstrdup(name), step.type,
				 .labels = xcalloc(number->label_count, sizeof(struct enum_label)),
				 .label_count = number->label_count };
	for (size_t i = 0; i < number->label_count; i++) {
		field->labels[i] = number->labels[i];
		field->labels[i].name = xstrdup(number->labels[i].name);
		*builder->budget -= MIN(*builder->budget, 1 + strlen(field->labels[i].name) / 64);
	}
}

/* Adds steps for the first `count` members of a structure, and for the members inside those. */
static struct error *add_members(struct builder *builder, const struct field_class *class,
				 size_t count, const char *path_prefix, const char *name_prefix)
{
	struct error *err = NULL;
	for (size_t i = 0; i < MIN(count, class->members.count) && !err; i++) {
		const struct field_member *member = &class->members.items[i];
		bool is_struct = member->class->kind == FIELD_CLASS_STRUCT;
		const char *dot = is_struct ? "." : "";
		scoped_free char *path = xasprintf("%s%s%s", path_prefix, member->key, dot);
		scoped_free char *name = xasprintf("%s%s%s", name_prefix, member->name, dot);
		size_t cost = 1 + strlen(path) / 64;
		if (*builder->budget < cost || builder->layout->step_count == FIELDS_MAX)
			return error_new("it describes too many fields");
		*builder->budget -= cost;
		if (is_struct) {
			builder->align = MAX(builder->align, member->class->align);
			err = add_members(builder, member->class, SIZE_MAX, path, name);
		} else {
			add_field(builder, member->class, path, name,
				  *path_prefix ? ROLE_NONE : member->role);
		}
	}
	return err;
}

/* An empty structure at the end still has its alignment. A step without a name or a size pads. */
static void add_padding(struct builder *builder)
{
	static const struct field_class byte = { FIELD_CLASS_NUMBER, .align = 8, .bits = 8 };
	static const struct field_class nothing = { FIELD_CLASS_ARRAY, .align = 1,
						    .element = &byte };
	if (builder->align > 1)
		add_field(builder, &nothing, "", "", ROLE_NONE);
}

/* LTTng and weft store the length of a sequence NAME in a field _NAME_length of their own. */
static bool is_generated_length(const struct field *field)
{
	return *field->name == '_' && strstr(field->name, "_length");
}

/* Moves the values that are only lengths or padding behind the others. */
static void hide_lengths(struct layout *layout)
{
	scoped_free bool *is_hidden = xcalloc(layout->step_count, sizeof(*is_hidden));
	for (const struct layout_step *step = layout->steps;
	     step < layout->steps + layout->step_count; step++) {
		if (step->is_counted && is_generated_length(&layout->fields[step->length]))
			is_hidden[step->length] = true;
		is_hidden[step->index] = !*step->path;
	}

	scoped_free struct field *unsorted = layout->fields;
	layout->fields = xcalloc(layout->step_count, sizeof(*layout->fields));
	size_t shown = 0, last = layout->step_count;
	for (size_t i = 0; i < layout->step_count; i++) {
		struct layout_step *step = &layout->steps[i];
		step->index = is_hidden[i] ? --last : shown++;
		if (step->is_counted)
			step->length = layout->steps[step->length].index;
		layout->fields[step->index] = unsorted[i];
	}
	layout->field_count = shown;
}

static void find_fixed_steps(struct layout *layout)
{
	for (size_t i = 0; layout->steps && i < layout->step_count; i++) {
		const struct layout_step *step = &layout->steps[i];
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
	for (size_t count = layout->fixed_count; count < FIXED_STEPS_MIN;)
		*array_push(layout->fixed, count) = (struct fixed_step){ 0 };
}

struct error *layout_init(struct layout *layout, const struct field_class *class, size_t count,
			  enum byte_order native, size_t *budget)
{
	*layout = (struct layout){ .align = class ? class->align : 1,
				   .scope = layout->scope,
				   .is_big_endian = native == ORDER_BIG };
	if (!class)
		return NULL;
	if (class->kind != FIELD_CLASS_STRUCT)
		return error_new("expected a struct");
	struct builder builder = { layout, native, budget, 1 };
	struct error *err = add_members(&builder, class, count, "", "");
	add_padding(&builder);
	if (!err && layout->steps)
		hide_lengths(layout);
	find_fixed_steps(layout);
	return err;
}

void layout_destroy(struct layout *layout)
{
	for (size_t i = 0; i < MAX(layout->field_count, layout->step_count); i++)
		field_destroy(&layout->fields[i]);
	for (size_t i = 0; i < layout->step_count; i++) {
		free(layout->steps[i].path);
		free(layout->steps[i].clock);
	}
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

const struct layout_step *layout_find_step(const struct layout *layout, size_t count,
					   const struct field_search *search)
{
	while (count--) {
		const struct layout_step *step = &layout->steps[count];
		if (step->type.shape == SHAPE_NUMBER && step->type.style != STYLE_FLOAT &&
		    field_search_matches(search, step->path))
			return step;
	}
	return NULL;
}
