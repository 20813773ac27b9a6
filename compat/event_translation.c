/* Builds a struct weft_definition and the fields' formats from LTTng's description of an event. */
#include "compat/event_translation.h"

#include <float.h>
#include <sys/param.h>

#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

enum { LABELS_MAX = SCRATCH_SIZE / sizeof(struct weft_range), TYPE_SIZE = sizeof("ihex64[]") };

struct draft {
	struct translation *translation;
	struct weft_field fields[DECLARED_FIELDS_MAX];
	char types[DECLARED_FIELDS_MAX][TYPE_SIZE];
	struct weft_range *labels; /* the enums' labels, in a scratch buffer */
	size_t label_count;
};

/*
 * Sets the type of the field at `index` to an integer, with `suffix` after its name. Returns the
 * integer's size, or 0 if weft has no such integer.
 */
static unsigned take_integer(struct draft *draft, unsigned index, const struct ust_type *type,
			     const char *suffix)
{
	char *into = draft->types[index];
	unsigned bits = type->kind == UST_INTEGER ? type->integer.bits : 0;
	if (bits < 8 || bits > 64 || !powerof2(bits))
		return 0;
	into = str_append(into, type->integer.is_signed	 ? "i" :
				type->integer.base == 16 ? "" :
							   "u");
	str_append(str_append_number(str_append(into, type->integer.base == 16 ? "hex" : ""), bits,
				     10),
		   suffix);
	struct field_format *format = &draft->translation->fields[index];
	format->is_signed = type->integer.is_signed;
	format->is_swapped = type->integer.is_swapped;
	return format->size = bits / 8;
}

static bool take_labels(struct draft *draft, struct weft_field *field,
			const struct ust_labels *labels)
{
	if (labels->count > LABELS_MAX - draft->label_count ||
	    (!draft->labels && !(draft->labels = (void *)scratch_take())))
		return false;
	field->labels = draft->labels + draft->label_count;
	field->label_count = labels->count;
	uint64_t next = 0;
	for (unsigned i = 0; i < labels->count; i++) {
		const struct ust_label *label = labels->items[i];
		struct weft_range *range = &draft->labels[draft->label_count++];
		*range = label->follows_previous ?
				 (struct weft_range){ label->name, (int64_t)next, (int64_t)next } :
				 (struct weft_range){ label->name, label->low.value,
						      label->high.value };
		next = (uint64_t)range->high + 1;
	}
	return true;
}

static bool take_array(struct draft *draft, unsigned index, const struct ust_type *element,
		       bool is_text, unsigned length)
{
	unsigned size = take_integer(draft, index, element, "[]");
	if (!size)
		return false;
	draft->fields[index].length = length <= FIXED_BYTES_MAX / size ? length : 0;
	if (is_text)
		draft->fields[index].type = "text";
	draft->translation->fields[index].form = !is_text		     ? FORM_ARRAY :
						 draft->fields[index].length ? FORM_FIXED_TEXT :
									       FORM_TEXT;
	return !is_text || size == 1;
}

static bool take_field(struct draft *draft, const struct ust_field *from)
{
	unsigned index = draft->translation->count++;
	const struct ust_type *type = from->type;
	struct weft_field *field = &draft->fields[index];
	*field = (struct weft_field){ from->name, draft->types[index],
				      .flags = from->is_unwritten ? WEFT_UNWRITTEN : 0 };
	struct field_format *format = &draft->translation->fields[index];
	*format = (struct field_format){ .size = 1, .is_unwritten = from->is_unwritten };
	switch (type->kind) {
	case UST_INTEGER:
		return take_integer(draft, index, type, "");
	case UST_STRING:
		format->form = FORM_STRING;
		field->type = "string";
		return true;
	case UST_FLOAT:
		format->form = type->real.mantissa_bits == FLT_MANT_DIG ? FORM_FLOAT : FORM_NUMBER;
		format->size = format->form == FORM_FLOAT ? sizeof(float) : sizeof(double);
		field->type = format->form == FORM_FLOAT ? "f32" : "f64";
		return true;
	case UST_ENUM:
		if (!take_integer(draft, index, type->enumeration.container, ""))
			return false;
		field->type = type->enumeration.container->integer.is_signed ? "enum" : "uenum";
		return take_labels(draft, field, type->enumeration.labels);
	case UST_ARRAY:
		return take_array(draft, index, type->array.element, type->array.is_text,
				  type->array.length);
	case UST_SEQUENCE:
		return take_array(draft, index, type->sequence.element, type->sequence.is_text, 0);
	case UST_FIXED_BLOB:
	case UST_BLOB:
		field->type = "bytes";
		format->form = FORM_ARRAY;
		return true;
	default:
		return false;
	}
}

/* Translates all fields. Returns why weft cannot record the event, or NULL. */
static const char *take_fields(struct draft *draft, const struct ust_class *class)
{
	struct translation *translation = draft->translation;
	unsigned value = 0;
	for (size_t i = 0; i < class->field_count; i++) {
		if (class->fields[i]->is_length)
			continue;
		if (translation->count == DECLARED_FIELDS_MAX)
			return "it has more than 32 fields";
		if (!take_field(draft, class->fields[i]))
			return "it has a kind of field that weft cannot store";
		struct field_format *format = &translation->fields[translation->count - 1];
		format->has_length = i && class->fields[i - 1]->is_length;
		format->value = value;
		value += format->form > FORM_STRING ? 2 : 1;
		translation->has_floats |= format->form == FORM_FLOAT;
		translation->has_pointers |= format->form >= FORM_STRING;
		translation->has_unwritten |= format->is_unwritten;
	}
	return NULL;
}

void translation_init(struct translation *translation, const char *provider,
		      const struct ust_event *event)
{
	*translation = (struct translation){ 0 };
	struct draft draft = { .translation = translation };
	int level = event->level && *event->level ? **event->level : LEVEL_DEFAULT;
	level = level < 0 ? 0 : MIN(level, LEVEL_LAST);
	const char *refusal = take_fields(&draft, event->class);
	if (!refusal)
		translation->event = weft_compat_define(&(struct weft_definition){
			sizeof(struct weft_definition), provider, event->name, level, 0,
			draft.fields, translation->count, sizeof(*draft.fields) });
	if (draft.labels)
		scratch_return((char *)draft.labels);
	translation->is_refused = !translation->event;
	if (translation->is_refused)
		translation->event = weft_compat_refuse(
			provider, event->name, level,
			refusal		? refusal :
			errno == ENOMEM ? "there was no memory for it" :
					  "weft cannot store one of its names or labels");
}
