/* A probe as a user asks for it: by a selector, or by a line in the kernel's own form. */
#pragma once

#include "base/error.h"
#include "base/strings.h"

/* With the suffix of a half. It is LTTng's limit. */
enum { EVENT_NAME_MAX = 255 };

enum probe_target { PROBE_KERNEL, PROBE_USER, PROBE_MARKER };
enum probe_form { PROBE_HIT, PROBE_PAIR, PROBE_RETURN };

struct probe_spec {
	char *text; /* as it was typed */
	enum probe_target target;
	enum probe_form form;
	char *file;   /* or a kernel's module, or NULL */
	char *symbol; /* "PROVIDER:NAME" for a marker. If NULL, offset is an address or in the file.
		       */
	bool is_literal;
	uint64_t offset;
	uint64_t semaphore; /* in the file, or 0 */
	bool is_definition;
	char *group;
	char *name; /* of its event, or NULL for the usual one */
	struct strings fetches;
};

void probe_spec_destroy(struct probe_spec *spec);

static inline bool probe_spec_is_wild(const struct probe_spec *spec)
{
	return spec->symbol && !spec->is_literal && strchr(spec->symbol, '*');
}

/* How much of an item is its source and file, as in "uprobe:libc:". 0 if it is no probe. */
size_t probe_prefix_length(const char *item);
/* The spec must be destroyed after a failure too. */
struct error *probe_parse_selector(const char *item, struct probe_spec *ret);

bool probe_is_definition(const char *line);
/* Also takes "-:[GROUP/]NAME", which gives only those two. */
struct error *probe_parse_definition(const char *line, struct probe_spec *ret);

/* Returns the length of a line of definitions up to its comment or its carriage return. */
size_t probe_definition_length(const char *line);

/*
 * These return a FILE, a SYMBOL or a PROVIDER:NAME as a selector must have it, for the caller to
 * free. It is in double quotes, with backslash escapes, only if it would otherwise be misread.
 */
char *probe_quote_file(const char *path, bool in_definition);
char *probe_quote_symbol(const char *symbol);
char *probe_quote_marker(const char *name);

/* Reads a FILE, which may be in quotes, and steps *at past it. The caller frees the result. */
char *probe_take_file(const char **at);

/* "uretprobe:FILE:SYMBOL" and the like, for the caller to free. It quotes only the file. */
char *probe_spell(enum probe_target target, enum probe_form form, const char *file,
		  const char *symbol);

/* Whether an event with these spellings is one that the spec names. */
bool probe_spec_fits(const struct probe_spec *spec, const char *spellings, bool exactly);

/* Whether a file's name is that of a library with this short name: "libc" for "libc.so.6". */
bool library_has_name(const char *file_name, const char *name);
