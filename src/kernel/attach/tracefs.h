/* Opens tracefs, and parses the `format` files that describe the fields of tracepoints. */
#pragma once

#include "base/error.h"
#include "binary/btf.h"

/*
 * Sets `ret` to a descriptor for the root of tracefs. If tracefs is not mounted, this makes a
 * private mount, which no other process sees and which ends when the descriptor is closed.
 */
struct error *tracefs_open(int *ret);
/* Makes a private mount of tracefs. Returns its descriptor, or a negative errno. */
int tracefs_mount(bool is_writable);

enum format_kind {
	FORMAT_PLAIN,	 /* a single value */
	FORMAT_ARRAY,	 /* an array inside the record */
	FORMAT_DATA_LOC, /* 32 bits with the size of the data and its offset in the record */
	FORMAT_REL_LOC, /* 32 bits with the size of the data and its offset from this field's end */
};

struct format_field {
	char *name;
	char *type; /* the C type of the field, or of its elements */
	enum format_kind kind;
	uint32_t offset; /* the field's offset in the tracepoint's record, in bytes */
	uint32_t size;	 /* the bytes that the field takes at `offset` */
	uint32_t count;	 /* the number of an array's elements, or 0 if that is not known */
	bool is_signed;
};

/* The layout of a tracepoint's record, without the common fields that all tracepoints have. */
struct tracepoint_format {
	uint32_t id; /* the number by which perf opens the tracepoint */
	struct format_field *fields;
	size_t field_count;
};

/* Reads the format of one tracepoint. The caller destroys `ret` after a failure too. */
struct error *format_read(int tracefs_fd, const char *system, const char *name,
			  struct tracepoint_format *ret);
/*
 * Parses `text`, the contents of a `format` file, and modifies it in doing so. The caller destroys
 * `ret` after a failure too.
 */
struct error *format_parse(char *text, struct tracepoint_format *ret);
void format_destroy(struct tracepoint_format *format);

/*
 * Sets the type of `field`, and an enum's labels, from the name of a C type such as "unsigned long"
 * or "pid_t". Returns false unless the type is a pointer or a known kind of number.
 */
bool format_describe_type(const struct kernel_types *types, const char *type, struct field *field);
