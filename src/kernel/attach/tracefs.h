/* What tracefs says of the kernel's events. */
#pragma once

#include "base/error.h"
#include "binary/btf.h"

/* Where it is not mounted, this gives a mount that no other process sees, and that ends with it. */
struct error *tracefs_open(int *ret);
/* Makes such a mount in any case. Returns its descriptor, or a negative errno. */
int tracefs_mount(bool is_writable);

enum format_kind {
	FORMAT_PLAIN,
	FORMAT_ARRAY,
	FORMAT_DATA_LOC, /* has the offset and size of its bytes */
	FORMAT_REL_LOC,	 /* the same, with the offset from its own end */
};

struct format_field {
	char *name;
	char *type; /* of an element, where it has several */
	enum format_kind kind;
	uint32_t offset;
	uint32_t size;
	uint32_t count; /* of an array's elements, or 0 if that is not known */
	bool is_signed;
};

/* The fields that all events have are left out. */
struct tracepoint_format {
	uint32_t id;
	struct format_field *fields;
	size_t field_count;
};

/* The format must be destroyed after a failure too. */
struct error *format_read(int tracefs_fd, const char *system, const char *name,
			  struct tracepoint_format *ret);
struct error *format_parse(char *text, struct tracepoint_format *ret);
void format_destroy(struct tracepoint_format *format);

/* As types_describe(), for the name of a C type. */
bool format_describe_type(const struct kernel_types *types, const char *type, struct field *field);
