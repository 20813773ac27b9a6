#include "ctf/read/nested_fields.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/escape.h"
#include "base/float_text.h"

/* Fields can be empty, so the work that they may cause is bounded by what has been read. */
enum { EMPTY_NODES_FREE = 4096, EMPTY_NODES_PER_BIT = 16, NAME_SHOWN_MAX = 200 };

/* An integer that a later length or tag may name. */
struct known_integer {
	size_t path; /* its offset in known_paths */
	const struct enum_label *labels;
	size_t label_count;
	uint64_t number;
};

/* The state of reading one nested field, which builds the field's value in `out`. */
struct walk {
	const struct layout *layout;
	size_t steps_read;
	const struct field_value *values;
	const struct bit_cursor *cursor;
	struct event_header *header; /* the event header that is being read, or NULL */
	uint64_t start;
	uint64_t at;
	uint64_t empty_nodes;
	unsigned brackets;	      /* how many brackets are open in `out` */
	struct text path;	      /* the path of the field that is being read */
	struct inner_integers *inner; /* the integers read so far in the field's own scope */
	struct text out;
};

static void walk_destroy(struct walk *walk)
{
	text_destroy(&walk->path);
	text_destroy(&walk->out);
}

static bool fail(const struct walk *walk, const char *fault)
{
	walk->cursor->nested->fault = fault;
	return false;
}

static bool find_inner(const struct inner_integers *inner, const struct field_search *search,
		       struct known_integer *ret)
{
	const struct known_integer *known = (const void *)inner->known.data;
	for (size_t i = inner->known.length / sizeof(*known); i-- > 0;) {
		*ret = known[i];
		if (field_search_matches(search, inner->known_paths.data + ret->path))
			return true;
	}
	return false;
}

static bool find_at_candidate(const struct walk *walk, const struct field_search *search,
			      struct known_integer *ret)
{
	const struct layout *layout = walk->layout;
	const struct field_value *values = walk->values;
	size_t count = walk->steps_read;
	if (search->scope > layout->scope)
		return false;
	if (search->scope < layout->scope) {
		layout = walk->cursor->nested->layouts[search->scope];
		values = walk->cursor->nested->values[search->scope];
		count = layout ? layout->step_count : 0;
	}
	const struct inner_integers *inner = &walk->cursor->nested->inner[search->scope];
	if (layout && inner->layout == layout && find_inner(inner, search, ret))
		return true;
	const struct layout_step *step = count ? layout_find_step(layout, count, search) : NULL;
	if (step)
		*ret = (struct known_integer){ 0, layout->fields[step->index].labels,
					       layout->fields[step->index].label_count,
					       values[step->index].number };
	return step;
}

static bool find_integer(struct walk *walk, const struct field_location *location,
			 struct known_integer *ret)
{
	struct field_search search =
		field_search_begin(walk->layout->scope, text_string(&walk->path), location);
	while (!find_at_candidate(walk, &search, ret))
		if (!field_search_next(&search))
			return fail(
				walk,
				"the metadata names a length or a tag that is no earlier integer");
	return true;
}

static bool find_length(struct walk *walk, const struct field_class *array, uint64_t *ret)
{
	struct known_integer length = { .number = array->length };
	bool found = !array->location.path || find_integer(walk, &array->location, &length);
	*ret = length.number;
	return found;
}

/* Moves to the start of a value. Returns false if its fixed part is not all in the packet. */
static bool align_to_field(struct walk *walk, const struct field_class *class)
{
	walk->at = bits_align(walk->at, class->align);
	return walk->at + class->bits <= walk->cursor->end;
}

/* Returns up to 64 bits of the number that starts here. Its least significant bit is number 0. */
static uint64_t number_bits(const struct walk *walk, const struct field_class *class, unsigned low,
			    unsigned count, bool is_signed)
{
	bool is_big = class->order ? class->order == ORDER_BIG : walk->layout->is_big_endian;
	return bits_read(walk->cursor->data, walk->at + (is_big ? class->bits - low - count : low),
			 count, is_big, is_signed);
}

static uint64_t take_word(struct walk *walk, const struct field_class *class)
{
	uint64_t word = number_bits(walk, class, 0, class->bits,
				    class->is_signed && class->style != STYLE_FLOAT);
	walk->at += class->bits;
	return word;
}

/* Returns the nearest double to an IEEE 754 number of any size. */
static double float_value(const struct walk *walk, const struct field_class *class)
{
	unsigned fraction_bits = class->bits - class->exponent_bits - 1;
	unsigned kept = MIN(fraction_bits, 63);
	uint64_t fraction = kept ? number_bits(walk, class, fraction_bits - kept, kept, false) : 0;
	int exponent = (int)number_bits(walk, class, fraction_bits, class->exponent_bits, false);
	int highest = (1 << class->exponent_bits) - 1;
	double size = exponent == highest ?
			      (fraction ? NAN : INFINITY) :
			      ldexp((double)(fraction | (uint64_t)(exponent != 0) << kept),
				    MAX(exponent, 1) - highest / 2 - (int)kept);
	return number_bits(walk, class, class->bits - 1, 1, false) ? -size : size;
}

static void read_float(struct walk *walk, const struct field_class *class)
{
	double number = float_value(walk, class);
	walk->at += class->bits;
	if (isfinite(number))
		text_float(&walk->out, number, class->bits == 32 && field_class_fits_word(class));
	else
		text_printf(&walk->out, "%g", number);
}

/* An integer of more than 64 bits is shown in hexadecimal, with all of its digits. */
static void read_wide_integer(struct walk *walk, const struct field_class *class)
{
	text_puts(&walk->out, "0x");
	for (unsigned digit = (class->bits + 3) / 4; digit-- > 0;)
		text_hex(&walk->out,
			 number_bits(walk, class, 4 * digit, MIN(4, class->bits - 4 * digit),
				     false),
			 1);
	walk->at += class->bits;
}

static void read_integer(struct walk *walk, const struct field_class *class,
			 const struct field_member *member)
{
	struct known_integer known = { walk->inner->known_paths.length, class->labels,
				       class->label_count, take_word(walk, class) };
	if (class->is_signed)
		text_signed(&walk->out, (int64_t)known.number);
	else
		text_unsigned(&walk->out, known.number, 0);
	if (!member)
		return;
	text_add(&walk->inner->known, &known, sizeof(known));
	text_add(&walk->inner->known_paths, text_string(&walk->path), walk->path.length + 1);
	if (walk->header && (class->clock || member->role == ROLE_TIME))
		walk->header->clock =
			counter_extend(walk->header->clock, known.number, class->bits);
	else if (walk->header && member->role == ROLE_ID)
		walk->header->id = known.number;
}

static void put_text(struct walk *walk, const char *text, size_t length)
{
	bool is_plain = length;
	for (size_t i = 0; i < length && is_plain; i++)
		is_plain = !strchr(",={}[]\"\\", text[i]);
	if (is_plain || !walk->brackets)
		text_add(&walk->out, text, length);
	else
		escape_quoted(&walk->out, text, length);
}

/* Adds the elements of an array of numbers or of strings to `out`, as a `struct field_value` has
 * them. */
static bool unpack(struct walk *walk, const struct field_class *element, uint64_t count,
		   size_t size, struct text *out)
{
	for (; count; count--) {
		if (!align_to_field(walk, element))
			return false;
		if (element->kind == FIELD_CLASS_NUMBER) {
			uint64_t word = take_word(walk, element);
			text_add(out, &word, size);
			continue;
		}
		const char *text = walk->cursor->data + walk->at / 8;
		size_t length = strnlen(text, (walk->cursor->end - walk->at) / 8);
		text_add(out, text, length);
		text_putc(out, '\0');
		walk->at += 8 * (length + 1);
	}
	return true;
}

/* Reads a string, or an array of so many characters. */
static bool read_text(struct walk *walk, const struct field_class *element, uint64_t count)
{
	scoped_text struct text text = { 0 };
	bool is_whole = unpack(walk, element, count, 1, &text);
	const char *string = text_string(&text);
	put_text(walk, string, strlen(string));
	return is_whole;
}

static bool read_field(struct walk *walk, const struct field_class *class,
		       const struct field_member *member);

static bool read_member(struct walk *walk, const struct field_member *member)
{
	size_t outer = walk->path.length;
	text_puts(&walk->path, outer ? "." : "");
	text_puts(&walk->path, member->key);
	bool is_whole = read_field(walk, member->class, member);
	walk->path.length = outer;
	return is_whole;
}

static bool read_members(struct walk *walk, const struct field_members *members)
{
	text_putc(&walk->out, '{');
	walk->brackets++;
	for (size_t i = 0; i < members->count; i++) {
		const char *name = members->items[i].name;
		text_puts(&walk->out, i ? "," : "");
		text_add(&walk->out, name, strnlen(name, NAME_SHOWN_MAX));
		text_putc(&walk->out, '=');
		if (!read_member(walk, &members->items[i]))
			return false;
	}
	walk->brackets--;
	text_putc(&walk->out, '}');
	return true;
}

static bool read_variant(struct walk *walk, const struct field_class *class)
{
	struct known_integer tag;
	if (!find_integer(walk, &class->location, &tag))
		return false;
	const struct field_member *option =
		variant_select_option(class, tag.number, tag.labels, tag.label_count);
	return option ? read_member(walk, option) :
			fail(walk, "a variant's tag selects none of its options");
}

static bool read_array(struct walk *walk, const struct field_class *class)
{
	uint64_t length;
	if (!find_length(walk, class, &length))
		return false;
	if (class->element->is_character)
		return read_text(walk, class->element, length);
	size_t known = walk->inner->known.length, known_paths = walk->inner->known_paths.length;
	text_putc(&walk->out, '[');
	walk->brackets++;
	for (uint64_t i = 0; i < length; i++) {
		text_puts(&walk->out, i ? "," : "");
		if (!read_field(walk, class->element, NULL))
			return false;
		// Nothing outside an element can name its members.
		walk->inner->known.length = known;
		walk->inner->known_paths.length = known_paths;
	}
	walk->brackets--;
	text_putc(&walk->out, ']');
	return true;
}

/* `member` is NULL for an array's element, and for the field at which a walk begins. */
static bool read_field(struct walk *walk, const struct field_class *class,
		       const struct field_member *member)
{
	if (!align_to_field(walk, class))
		return false;
	uint64_t start = walk->at;
	bool is_whole = true;
	if (class->kind == FIELD_CLASS_STRUCT)
		is_whole = read_members(walk, &class->members);
	else if (class->kind == FIELD_CLASS_VARIANT)
		is_whole = read_variant(walk, class);
	else if (class->kind == FIELD_CLASS_ARRAY)
		is_whole = read_array(walk, class);
	else if (class->kind == FIELD_CLASS_STRING)
		is_whole = read_text(walk, class, 1);
	else if (class->style == STYLE_FLOAT)
		read_float(walk, class);
	else if (field_class_fits_word(class))
		read_integer(walk, class, member);
	else
		read_wide_integer(walk, class);
	if (is_whole && walk->at == start &&
	    ++walk->empty_nodes > EMPTY_NODES_FREE + EMPTY_NODES_PER_BIT * (start - walk->start))
		return fail(walk, "a field has too many empty elements");
	return is_whole;
}

/*
 * Forgets the integers of the scope's previous instance, unless `step` continues the current one. A
 * scope's steps are read in order. `step` is NULL for a header that is walked whole.
 */
static void begin_step(struct walk *walk, const struct layout_step *step)
{
	struct inner_integers *inner = walk->inner =
		&walk->cursor->nested->inner[walk->layout->scope];
	if (!step || !inner->last_step || inner->layout != walk->layout || step <= inner->last_step)
		inner->known.length = inner->known_paths.length = 0;
	inner->layout = walk->layout;
	inner->last_step = step;
}

uint64_t nested_read(const struct layout *layout, const struct layout_step *step,
		     const struct bit_cursor *cursor, uint64_t at, struct field_value *values)
{
	scoped(walk_destroy) struct walk walk = { layout, step - layout->steps, values,
						  cursor, .start = at,		.at = at };
	begin_step(&walk, step);
	text_puts(&walk.path, step->path);
	const struct field_class *class = step->nested;
	uint64_t length;
	bool is_whole =
		step->type.shape == SHAPE_STRING ?
			read_field(&walk, class, NULL) :
			find_length(&walk, class, &length) &&
				unpack(&walk, class->element, length, step->type.size, &walk.out);
	struct field_value *value = &values[step->index];
	struct strings *texts = &cursor->nested->texts;
	value->count = walk.out.length / step->type.size;
	value->data = *array_push(texts->items, texts->count) = text_take(&walk.out);
	if (step->type.shape == SHAPE_TEXT)
		value->count = strlen(value->data);
	return is_whole ? walk.at : cursor->end + 1;
}

void nested_read_header(const struct layout *layout, const struct field_class *class,
			const struct bit_cursor *cursor, struct event_header *header)
{
	scoped(walk_destroy) struct walk walk = { layout, .cursor = cursor, .header = header,
						  .start = header->end, .at = header->end };
	begin_step(&walk, NULL);
	header->end = read_field(&walk, class, NULL) ? walk.at : cursor->end + 1;
}
