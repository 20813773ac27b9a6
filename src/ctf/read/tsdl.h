/* Parses TSDL into blocks and trees of types. schema.h gives them their meaning. */
#pragma once

#include "base/error.h"
#include "event/type.h"

enum tsdl_kind { TSDL_NUMBER, TSDL_STRING, TSDL_STRUCT, TSDL_VARIANT, TSDL_ARRAY };
enum tsdl_order { ORDER_NATIVE, ORDER_LITTLE, ORDER_BIG };

struct tsdl_type;

/* "key = value" or "key := type" in a block, or a member of a structure. */
struct tsdl_entry {
	const char *key;
	const char *name; /* of a member, as users see it */
	const char *text; /* NULL for a number */
	uint64_t number;
	bool is_negative;
	const struct tsdl_type *type;
};

struct tsdl_entries {
	struct tsdl_entry *items;
	size_t count;
};

struct tsdl_type {
	enum tsdl_kind kind;
	unsigned align; /* in bits */
	unsigned depth;

	unsigned bits;
	unsigned exponent_bits; /* of a float */
	const char *clock;	/* the name of the clock whose value it holds, or NULL */
	enum tsdl_order order;
	enum style style;
	bool is_signed;
	bool is_character;
	bool is_byte;
	bool is_missing;
	struct label *labels;
	size_t label_count;

	struct tsdl_entries members;

	const struct tsdl_type *element;
	uint64_t length;
	const char *path; /* to a sequence's length or a variant's tag */
};

struct tsdl_block {
	const char *kind; /* "trace", "event", ... */
	struct tsdl_entries entries;
};

/* It owns all that the blocks lead to. */
struct tsdl_document {
	struct tsdl_block *blocks;
	size_t block_count;
	void **owned;
	size_t owned_count;
};

/* The document must be destroyed after a failure too. */
struct error *tsdl_parse(const char *source, struct tsdl_document *document);
void tsdl_destroy(struct tsdl_document *document);

/* A name without the underscore that keeps it apart from TSDL's own words. */
static inline const char *tsdl_unguard(const char *name)
{
	return name + (*name == '_');
}

/* Whether a number fits a `struct value`: an integer of up to 64 bits, a float or a double. */
static inline bool tsdl_fits_word(const struct tsdl_type *type)
{
	if (type->kind != TSDL_NUMBER || type->style != STYLE_FLOAT)
		return type->kind == TSDL_NUMBER && type->bits <= 64;
	return (type->bits == 32 && type->exponent_bits == 8) ||
	       (type->bits == 64 && type->exponent_bits == 11);
}

/* Returns the option of a variant that an enum's label selects, or NULL. */
const struct tsdl_entry *tsdl_option(const struct tsdl_type *variant, const char *label);

/* Returns the last entry with this key, or NULL. */
const struct tsdl_entry *tsdl_find(const struct tsdl_entries *entries, const char *key);
/* These give otherwise, "" and NULL for an entry that is missing or of another kind. */
uint64_t tsdl_number(const struct tsdl_entries *entries, const char *key, uint64_t otherwise);
const char *tsdl_text(const struct tsdl_entries *entries, const char *key);
const struct tsdl_type *tsdl_type(const struct tsdl_entries *entries, const char *key);
enum tsdl_order tsdl_byte_order(const struct tsdl_entries *entries);
