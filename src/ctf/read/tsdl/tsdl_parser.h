/*
 * Parses TSDL into its top-level blocks. Every type that the text declares becomes a field class,
 * with aliases resolved. Hostile text is safe to parse: the depth of types and the numbers of names
 * and members are bounded.
 */
#pragma once

#include "base/error.h"
#include "ctf/read/classes/trace_class.h"

/* One "key = value" or "key := type" in a block. */
struct tsdl_entry {
	const char *key;
	const char *text; /* the string or identifier, or NULL for a number or a type */
	uint64_t number;
	bool is_negative;		/* whether the number had a minus sign */
	const struct field_class *type; /* the type after ":=", or NULL for "key = value" */
};

struct tsdl_entries {
	struct tsdl_entry *items;
	size_t count;
};

struct tsdl_block {
	const char *kind; /* "trace", "event", ... */
	struct tsdl_entries entries;
};

struct tsdl_document {
	struct tsdl_block *blocks;
	size_t block_count;
};

/*
 * Parses TSDL text. The caller frees the document's `blocks`, after a failure too. All the memory
 * that the blocks point to belongs to `owner`, and is freed with it. The text may use the named
 * classes of `owner`, and adds to them. Nothing else in `owner` changes.
 */
struct error *tsdl_parse(const char *text, struct trace_class *owner, struct tsdl_document *ret);

/* Returns the last entry with this key, or NULL. */
const struct tsdl_entry *tsdl_find(const struct tsdl_entries *entries, const char *key);
/* Returns the number under a key, or `otherwise` if the key is missing or has no number. */
uint64_t tsdl_number(const struct tsdl_entries *entries, const char *key, uint64_t otherwise);
/* Returns the string or identifier under a key, or "" if the key is missing or has neither. */
const char *tsdl_text(const struct tsdl_entries *entries, const char *key);
/* Returns the type under a key, or NULL if the key is missing or has no type. */
const struct field_class *tsdl_type(const struct tsdl_entries *entries, const char *key);
/* Returns the byte order that the key "byte_order" states, or ORDER_NATIVE. */
enum byte_order tsdl_byte_order(const struct tsdl_entries *entries);
