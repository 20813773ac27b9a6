#include "compat/describe.h"

#include <float.h>
#include <string.h>
#include <sys/param.h>

#include "lib/scratch.h"
#include "shm/sys.h"

enum { LABELS_MAX = SCRATCH_SIZE / sizeof(struct weft_range), TYPE_SIZE = sizeof("ihex64[]") };

struct draft {
	struct translation *translation;
	struct weft_field fields[DECLARED_FIELDS_MAX];
	char types[DECLARED_FIELDS_MAX][TYPE_SIZE];
	struct weft_range *labels; /* a scratch */
	size_t label_count;
};

/* Gives its size, or 0 if it is no integer that weft has. */
static unsigned spell_integer(char *into, const struct ust_type *type, const char *suffix)
{
	unsigned bits = type->kind == UST_INTEGER ? type->integer.bits : 0;
	if (bits < 8 || bits > 64 || !powerof2(bits))
		return 0;
	into = put_text(into, type->integer.is_signed ? "i" : type->integer.base == 16 ? "" : "u");
	put_text(put_number(put_text(into, type->integer.base == 16 ? "hex" : ""), bits, 10),
		 suffix);
	return bits / 8;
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

static bool take_run(struct draft *draft, unsigned index, const struct ust_type *element,
		     bool is_text, unsigned length)
{
	struct translation *translation = draft->translation;
	unsigned size = translation->sizes[index] =
		spell_integer(draft->types[index], element, "[]");
	if (!size)
		return false;
	draft->fields[index].length = length <= FIXED_BYTES_MAX / size ? length : 0;
	if (is_text)
		draft->fields[index].type = "text";
	translation->forms[index] = is_text ? draft->fields[index].length ? WORDS_FIXED_TEXT :
									    WORDS_TEXT :
				    element->integer.is_swapped ? WORDS_SWAPPED_RUN :
								  WORDS_RUN;
	return !is_text || size == 1;
}

static bool take_field(struct draft *draft, const struct ust_field *from)
{
	unsigned index = draft->translation->count++;
	const struct ust_type *type = from->type;
	struct weft_field *field = &draft->fields[index];
	*field = (struct weft_field){ from->name, draft->types[index],
				      .flags = from->is_unwritten ? WEFT_UNWRITTEN : 0 };
	switch (type->kind) {
	case UST_INTEGER:
		return spell_integer(draft->types[index], type, "");
	case UST_STRING:
		field->type = "string";
		return true;
	case UST_FLOAT:
		field->type = type->real.mantissa_bits == FLT_MANT_DIG ? "f32" : "f64";
		draft->translation->forms[index] =
			type->real.mantissa_bits == FLT_MANT_DIG ? WORD_FLOAT : WORD_AS_IT_IS;
		return true;
	case UST_ENUM:
		if (!spell_integer(draft->types[index], type->enumeration.container, ""))
			return false;
		field->type = type->enumeration.container->integer.is_signed ? "enum" : "uenum";
		return take_labels(draft, field, type->enumeration.labels);
	case UST_ARRAY:
		return take_run(draft, index, type->array.element, type->array.is_text,
				type->array.length);
	case UST_SEQUENCE:
		return take_run(draft, index, type->sequence.element, type->sequence.is_text, 0);
	case UST_FIXED_BLOB:
	case UST_BLOB:
		field->type = "bytes";
		draft->translation->forms[index] = WORDS_RUN;
		return true;
	default:
		return false;
	}
}

/* Gives why the event cannot be had, or NULL. */
static const char *take_fields(struct draft *draft, const struct ust_class *class)
{
	struct translation *translation = draft->translation;
	for (size_t i = 0; i < class->field_count; i++) {
		if (class->fields[i]->is_length)
			continue;
		if (translation->count == DECLARED_FIELDS_MAX)
			return "it has more than 32 fields";
		if (!take_field(draft, class->fields[i]))
			return "it has a kind of field that weft cannot store";
		translation->is_needed |= translation->forms[translation->count - 1] !=
					  WORD_AS_IT_IS;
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
		translation->event = weft_compat_refuse(provider, event->name, level,
							refusal		? refusal :
							errno == ENOMEM ? "there was no memory for "
									  "it" :
									  "weft cannot store one "
									  "of its names or labels");
}

/* Copies of the fields that must be changed. */
struct copies {
	char *scratch;
	size_t used;
};

/* Lowers count to what fits, which is more than an event holds. NULL if there is no memory. */
static char *copies_take(struct copies *copies, uint64_t *count, unsigned size)
{
	if (!copies->scratch && !(copies->scratch = scratch_take()))
		return NULL;
	char *room = copies->scratch + copies->used;
	*count = MIN(*count, (SCRATCH_SIZE - copies->used) / size);
	copies->used += *count * size;
	return room;
}

static const char *swap(struct copies *copies, const char *data, uint64_t *count, unsigned size)
{
	char *copy = copies_take(copies, count, size);
	for (size_t i = 0; copy && i < *count * size; i++)
		copy[i] = data[i ^ (size - 1)];
	return copy;
}

/* What follows a NUL need not be there to read. LTTng keeps the count, and pads with zeros. */
static const char *pad(struct copies *copies, const char *data, uint64_t *count)
{
	size_t length = strnlen(data, *count);
	char *copy = length + 1 < *count ? copies_take(copies, count, 1) : NULL;
	*count = copy ? *count : MIN(*count, length + 1);
	return copy ? strncpy(copy, data, *count) : data;
}

void translation_emit(const struct translation *translation, const uint64_t *words,
		      CALLER_PARAMETERS, const void *site)
{
	int saved = errno;
	uint64_t values[2 * DECLARED_FIELDS_MAX], *value = values;
	struct copies copies = { 0 };
	*values = 0;
	for (unsigned i = 0; i < translation->count; i++) {
		enum word_form form = translation->forms[i];
		uint64_t word = *words++;
		if (form <= WORD_FLOAT) {
			double real;
			memcpy(&real, &word, sizeof(real));
			*value++ = form == WORD_FLOAT ? weft_bits_float_((float)real) : word;
			continue;
		}
		const char *data = (const char *)*words++;
		if (data && form == WORDS_FIXED_TEXT)
			word = strnlen(data, word);
		else if (data && form == WORDS_TEXT)
			data = pad(&copies, data, &word);
		else if (data && form == WORDS_SWAPPED_RUN)
			data = swap(&copies, data, &word, translation->sizes[i]);
		*value++ = (uintptr_t)data;
		*value++ = word;
	}
	weft_compat_emit(translation->event, values, ip, sp, fp, site);
	if (copies.scratch)
		scratch_return(copies.scratch);
	errno = saved;
}
