#include "runtime/libweft/defined_events.h"

#include <string.h>

#include "runtime/event/defined_listing.h"
#include "runtime/event/float_environment.h"
#include "runtime/libweft/arena.h"
#include "runtime/libweft/emit.h"
#include "runtime/libweft/register_type.h"
#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

enum { NAME_LENGTH_MAX = 255, TYPE_LENGTH_MAX = 16, BUCKETS = 256, KNOWN_FLAGS = WEFT_UNWRITTEN };

_Static_assert((DECLARED_FIELDS_MAX + 2) * (NAME_LENGTH_MAX + 64) < SCRATCH_SIZE,
	       "a declaration must fit");

struct listing {
	_Atomic size_t used;
	char text[LISTING_SIZE - sizeof(size_t)];
};

static struct weft_defined *_Atomic buckets[BUCKETS];
static struct listing *_Atomic current_listing;

static struct listing *listing_create(void)
{
	char *memory = sys_map(-1, LISTING_MARKER_SIZE + LISTING_SIZE, PROT_READ | PROT_WRITE);
	scoped_sys_fd int fd = memory ? (int)syscall(SYS_memfd_create, LISTING_NAME, MFD_CLOEXEC) :
					-1;
	if (fd >= 0)
		syscall(SYS_mmap, memory, (size_t)LISTING_MARKER_SIZE, (long)PROT_NONE,
			(long)(MAP_PRIVATE | MAP_FIXED), (long)fd, 0L);
	return memory ? (struct listing *)(memory + LISTING_MARKER_SIZE) : NULL;
}

/* Copies a declaration into a listing, as hidden. Returns the copy, or NULL without memory. */
static const char *listing_add(const char *declaration)
{
	size_t size = strlen(declaration) + 2;
	for (struct listing *listing = atomic_load(&current_listing);;
	     atomic_store(&current_listing, listing)) {
		size_t at = listing ? add_relaxed(&listing->used, size) : SIZE_MAX;
		if (at <= sizeof(listing->text) - size) {
			listing->text[at] = LISTING_HIDDEN;
			str_append(listing->text + at + 1, declaration);
			return listing->text + at + 1;
		}
		if (!(listing = listing_create()))
			return NULL;
	}
}

void defined_set_listed(struct weft_defined *defined, bool is_listed)
{
	__atomic_store_n((char *)defined->event.declaration - 1,
			 is_listed ? LISTING_SHOWN : LISTING_HIDDEN, __ATOMIC_RELEASE);
}

static void *fail(int code)
{
	errno = code;
	return NULL;
}

static const struct weft_field *field_at(const struct weft_definition *definition, size_t index)
{
	return (const void *)((const char *)definition->fields + index * definition->field_size);
}

static const struct weft_label_ *copy_labels(const struct weft_field *field)
{
	size_t size = (2 * field->label_count + 1) * sizeof(struct weft_label_), list_size = size;
	for (size_t i = 0; i < field->label_count; i++)
		size += strlen(field->labels[i].name) + 1;
	struct weft_label_ *list = arena_allocate(size), *label = list;
	char *text = list ? (char *)list + list_size : NULL;
	for (size_t i = 0; list && i < field->label_count; i++) {
		const struct weft_range *range = &field->labels[i];
		*label++ = (struct weft_label_){ text, range->low };
		text = str_append(text, range->name) + 1;
		if (range->high != range->low)
			*label++ = (struct weft_label_){ LABEL_RANGE_END, range->high };
	}
	return list;
}

static bool copy_all_labels(struct weft_defined *defined, const struct weft_definition *definition)
{
	const struct weft_label_ **list = NULL;
	for (unsigned i = 0; i < defined->declaration.field_count; i++) {
		if (defined->declaration.types[i].style != STYLE_ENUM)
			continue;
		if (!list)
			defined->event.labels = list =
				arena_allocate(DECLARED_FIELDS_MAX * sizeof(void *));
		if (!list || !(*list++ = copy_labels(field_at(definition, i))))
			return false;
	}
	return true;
}

static uint64_t hash_of(const char *text, const struct weft_definition *definition)
{
	uint64_t hash = hash_bytes(HASH_START, text, strlen(text));
	for (size_t i = 0; i < definition->field_count; i++) {
		const struct weft_field *field = field_at(definition, i);
		hash = hash_bytes(hash, &field->label_count, sizeof(field->label_count));
		for (size_t k = 0; k < field->label_count; k++) {
			const struct weft_range *range = &field->labels[k];
			hash = hash_bytes(hash, range->name, strlen(range->name) + 1);
			hash = hash_bytes(hash, (int64_t[]){ range->low, range->high },
					  2 * sizeof(int64_t));
		}
	}
	return hash;
}

/*
 * Finds or creates the event with this declaration and these labels. The declaration is compared in
 * full, and the labels only by the hash.
 */
static struct weft_defined *intern(const char *text, const struct weft_definition *definition)
{
	struct declaration parsed;
	if (!declaration_parse(text, &parsed))
		return fail(EINVAL);
	uint64_t hash = hash_of(text, definition);
	struct weft_defined *_Atomic *bucket = &buckets[(hash >> 24) % BUCKETS];
	struct weft_defined *first = atomic_load(bucket), *defined = first;
	while (defined && (defined->hash != hash || strcmp(defined->event.declaration, text) != 0))
		defined = defined->next;
	if (!defined) {
		const char *stored = listing_add(text);
		if (!stored || !(defined = arena_allocate(sizeof(*defined))))
			return fail(ENOMEM);
		defined->event = (struct weft_event_)WEFT_UNBOUND_(defined->event, stored, NULL);
		defined->hash = hash;
		declaration_parse(stored, &defined->declaration);
		if (!copy_all_labels(defined, definition))
			return fail(ENOMEM);
		do
			defined->next = first;
		while (!atomic_compare_exchange_weak(bucket, &first, defined));
	}
	defined_set_listed(defined, true);
	return defined;
}

struct weft_defined *defined_intern(const char *declaration)
{
	return intern(declaration, &(struct weft_definition){ 0 });
}

static size_t name_length(const char *name)
{
	return name ? strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
				   "_") :
		      0;
}

static bool is_name(const char *name)
{
	size_t length = name_length(name);
	return length && length <= NAME_LENGTH_MAX && !name[length];
}

/*
 * Returns whether a struct of `size` bytes has only zeros after the `known` bytes. A program built
 * with a later weft.h must not use the members that this version lacks.
 */
static bool is_understood(const void *structure, size_t size, size_t known)
{
	while (size > known && !((const char *)structure)[size - 1])
		size--;
	return size == known;
}

static int check_field(const struct weft_definition *definition, size_t index)
{
	const struct weft_field *field = field_at(definition, index);
	if (!is_understood(field, definition->field_size, sizeof(*field)) ||
	    field->flags & ~KNOWN_FLAGS)
		return ENOTSUP;
	size_t length = name_length(field->type);
	if (!is_name(field->name) || !length || length > TYPE_LENGTH_MAX ||
	    memchr(field->type, '_', length) ||
	    (field->type[length] && strcmp(field->type + length, "[]") != 0) ||
	    (field->label_count && (!field->labels || !strstr(field->type, "enum"))))
		return EINVAL;
	for (size_t i = 0; i < field->label_count; i++) {
		const struct weft_range *range = &field->labels[i];
		if (!range->name ||
		    (*field->type == 'u' ? (uint64_t)range->low > (uint64_t)range->high :
					   range->low > range->high))
			return EINVAL;
	}
	return 0;
}

static int check(const struct weft_definition *definition)
{
	if (!definition || definition->size < sizeof(*definition))
		return EINVAL;
	if (!is_understood(definition, definition->size, sizeof(*definition)) || definition->flags)
		return ENOTSUP;
	if (definition->field_count > DECLARED_FIELDS_MAX)
		return E2BIG;
	if (!is_name(definition->provider) || !is_name(definition->name) || definition->level < 0 ||
	    definition->level > LEVEL_LAST ||
	    (definition->field_count &&
	     (!definition->fields || definition->field_size < sizeof(struct weft_field))))
		return EINVAL;
	int code = 0;
	for (size_t i = 0; i < definition->field_count && !code; i++)
		code = check_field(definition, i);
	return code;
}

static void write_declaration(char *at, const struct weft_definition *definition)
{
	at = str_append_number(str_append(at, "event."), definition->level, 10);
	at = str_append(str_append(at, "."), definition->provider);
	at = str_append(str_append(at, "."), definition->name);
	for (size_t i = 0; i < definition->field_count; i++) {
		const struct weft_field *field = field_at(definition, i);
		bool is_array = field->type[name_length(field->type)];
		at = str_append(at, field->flags & WEFT_UNWRITTEN ? ".unwritten_" : ".");
		if (field->length)
			at = str_append(
				str_append_number(str_append(at, "fixed"), field->length, 10), "_");
		at = str_append(str_append(at, is_array ? "array_" : ""), field->type) -
		     (is_array ? strlen("[]") : 0);
		at = str_append(str_append(at, "."), field->name);
	}
}

struct weft_defined *weft_define(const struct weft_definition *definition)
{
	int saved = errno, code = check(definition);
	char *text = code ? NULL : scratch_take();
	if (!text)
		return fail(code ? code : ENOMEM);
	write_declaration(text, definition);
	struct weft_defined *defined = intern(text, definition);
	code = defined ? saved : errno;
	scratch_return(text);
	errno = code;
	return defined;
}

int weft_defined_enabled(struct weft_defined *event)
{
	return event && weft_on_(&event->event);
}

/* Converts a number to the word that weft.h would pass, since filters read the whole word. */
static uint64_t word_of(struct field_type type, const struct weft_value *value)
{
	if (type.style == STYLE_FLOAT)
		return type.size == sizeof(float) ? float_narrow(value->as.bits) : value->as.bits;
	return type.style == STYLE_BOOL ? value->as.bits != 0 :
					  number_widen(value->as.bits, type.size, type.is_signed);
}

void weft_defined_emit(struct weft_defined *event, const struct weft_value *values, size_t count)
{
	static const uint64_t zeros[FIXED_BYTES_MAX / sizeof(uint64_t)];
	if (!weft_defined_enabled(event))
		return;
	uint64_t words[2 * DECLARED_FIELDS_MAX], *word = words;
	for (unsigned i = 0; i < event->declaration.field_count; i++) {
		const struct weft_value value = i < count ? values[i] :
							    (struct weft_value){ .count = 0 };
		struct field_type type = event->declaration.types[i];
		size_t length = event->declaration.lengths[i];
		const void *data = length && !value.as.pointer ? zeros : value.as.pointer;
		*word++ = type.shape == SHAPE_NUMBER ? word_of(type, &value) : (uintptr_t)data;
		if (type.shape != SHAPE_NUMBER && type.shape != SHAPE_STRING)
			*word++ = !length		   ? value.count :
				  type.shape == SHAPE_TEXT ? strnlen(data, length) :
							     length;
	}
	emit_for_caller(&event->event, words, CALLER_OF_THIS, NULL);
}
