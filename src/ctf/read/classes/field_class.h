/*
 * Field classes, which are CTF's types: how a field is laid out in a packet, whichever language the
 * metadata was written in. A front end such as ctf/read/tsdl/ builds them, and a `struct
 * trace_class` owns them. They never change afterwards, and several fields may share one class.
 *
 * A front end must bound how deeply classes nest, since their users recurse.
 */
#pragma once

#include "event/type.h"

/*
 * CTF's dynamic scopes: the structures that make up a packet and an event, in the order of reading.
 */
enum ctf_scope {
	CTF_PACKET_HEADER,
	CTF_PACKET_CONTEXT,
	CTF_EVENT_HEADER,
	CTF_STREAM_CONTEXT, /* the context that every event of a stream class has */
	CTF_EVENT_CONTEXT,  /* the context of one event class */
	CTF_PAYLOAD,
	CTF_SCOPE_COUNT
};

/*
 * What a field means to a decoder. The decoder heeds a role only on a number that is a direct
 * member of its scope, except in an event header, where the number may be nested at any depth.
 */
enum field_role {
	ROLE_NONE,
	/* In a packet header. */
	ROLE_MAGIC,
	ROLE_STREAM_ID,	  /* the id of the stream class */
	ROLE_INSTANCE_ID, /* the id of the stream itself */
	/* In a packet context. */
	ROLE_BEGIN, /* the time at which the packet begins */
	ROLE_END,
	ROLE_CONTENT_SIZE,
	ROLE_PACKET_SIZE,
	ROLE_SEQUENCE,	/* the packet's number in its stream */
	ROLE_DISCARDED, /* how many events the stream has lost so far */
	ROLE_CPU,
	/* In an event header. */
	ROLE_ID,
	ROLE_TIME,
	/*
	 * In an event's context. CTF defines neither these two roles nor ROLE_CPU, so
	 * ctf/read/schema.c finds the fields by their names: "vpid", "vtid" and "cpu_id".
	 */
	ROLE_VPID,
	ROLE_VTID,
	ROLE_COUNT
};

enum field_class_kind {
	FIELD_CLASS_NUMBER,
	FIELD_CLASS_STRING,
	FIELD_CLASS_STRUCT,
	FIELD_CLASS_VARIANT,
	FIELD_CLASS_ARRAY,
};

/* ORDER_NATIVE stands for the trace's own byte order, which `struct trace_class` has. */
enum byte_order { ORDER_NATIVE, ORDER_LITTLE, ORDER_BIG };

/* Names the earlier integer field that holds a sequence's length or a variant's tag. */
struct field_location {
	const char *path; /* members' keys with dots between them, or NULL for no location */
	/*
	 * If true, `path` starts at the top of `scope`. Otherwise it is relative to the sequence or
	 * variant, as ctf/read/field_paths.h describes.
	 */
	bool is_absolute;
	enum ctf_scope scope;
};

/* A member of a structure, or an option of a variant. */
struct field_member {
	const char *key;  /* the name by which a field location refers to it */
	const char *name; /* the name that users see */
	enum field_role role;
	const struct field_class *class;
};

struct field_members {
	struct field_member *items;
	size_t count;
};

struct field_class {
	enum field_class_kind kind;
	unsigned align; /* the alignment in bits, which is a power of two */
	unsigned depth; /* how many levels of classes are nested inside this one */

	/* For a number. */
	unsigned bits;
	unsigned exponent_bits; /* 0 unless the number is a float */
	const char *clock;	/* the name of the clock whose value the number holds, or NULL */
	enum byte_order order;
	enum number_style style;
	bool is_signed;
	bool is_character;	   /* an array of this class is text */
	bool is_byte;		   /* an array of this class is binary data */
	struct enum_label *labels; /* the labels, if the number is an enumeration */
	size_t label_count;

	/*
	 * Whether the class is a string that takes the place of a field which the tracer could not
	 * read.
	 */
	bool is_missing;

	/* For a structure or a variant. */
	struct field_members members;

	/*
	 * For an array. The array has `length` elements unless it is a sequence, which is an array
	 * whose length is in the earlier field that `location` names.
	 */
	const struct field_class *element;
	uint64_t length;

	struct field_location location; /* where a sequence's length or a variant's tag is */
};

/*
 * Returns a name without the leading underscore with which tracers keep names from being keywords.
 */
static inline const char *name_without_underscore(const char *name)
{
	return name + (*name == '_');
}

/*
 * Returns whether a class is a number that fits a `struct field_value`: an integer of up to 64
 * bits, a float or a double.
 */
static inline bool field_class_fits_word(const struct field_class *class)
{
	if (class->kind != FIELD_CLASS_NUMBER || class->style != STYLE_FLOAT)
		return class->kind == FIELD_CLASS_NUMBER && class->bits <= 64;
	return (class->bits == 32 && class->exponent_bits == 8) ||
	       (class->bits == 64 && class->exponent_bits == 11);
}

/* Returns the last member of a structure or variant that has this key, or NULL. */
const struct field_member *field_class_find_member(const struct field_class *class,
						   const char *key);

/* Returns the option of a variant that is named after a label of its tag, or NULL. */
const struct field_member *variant_find_option(const struct field_class *variant,
					       const char *label);
/* Returns the option of a variant that a tag with this value and these labels selects, or NULL. */
const struct field_member *variant_select_option(const struct field_class *variant, uint64_t tag,
						 const struct enum_label *labels,
						 size_t label_count);
