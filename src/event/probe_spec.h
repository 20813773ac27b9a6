/*
 * Parses and prints probes as users write them. There are two syntaxes: a selector, such as
 * "uprobe:libc:malloc", and a definition, which is a line in the syntax of the kernel's
 * kprobe_events and uprobe_events files, such as "p:my_open do_sys_open dfd=%di". Nothing here
 * opens a file or looks up a symbol.
 */
#pragma once

#include "base/error.h"
#include "base/strings.h"

/*
 * The most bytes in an event's name, including any _entry or _exit suffix. This is LTTng's limit.
 */
enum { EVENT_NAME_MAX = 255 };

/* What is probed: the kernel's code, a program's or library's code, or a USDT marker. */
enum probe_target { PROBE_KERNEL, PROBE_USER, PROBE_USDT };

/*
 * What a probe records: each time that its instruction is hit, a function's entry and exit as a
 * pair of events, or only the function's return.
 */
enum probe_form { PROBE_HIT, PROBE_PAIR, PROBE_RETURN };

/*
 * A probe as the user asked for it, before its file and symbol are looked up. It owns its strings.
 */
struct probe_spec {
	char *text; /* the whole selector or definition, as it was typed */
	enum probe_target target;
	enum probe_form form;
	/* The program or library to probe. For a kernel probe, the module or NULL. */
	char *file;
	/* The function, or "PROVIDER:NAME" for a USDT marker; NULL if only `offset` is given. */
	char *symbol;
	bool is_literal; /* `symbol` was quoted, so a * in it is not a wildcard */
	/*
	 * The probe's distance in bytes from `symbol`. Without a symbol, this is a kernel address
	 * or an offset in `file`.
	 */
	uint64_t offset;
	uint64_t semaphore;	/* the offset in `file` of a USDT semaphore, or 0 */
	bool is_definition;	/* the probe was written as a definition, not as a selector */
	char *group;		/* the GROUP of a definition's GROUP/NAME, or NULL */
	char *name;		/* the name that the user gave the event, or NULL for the default */
	struct strings fetches; /* the expressions for the fields to record, not yet parsed */
};

void probe_spec_destroy(struct probe_spec *spec);

/* Returns whether the symbol is a pattern, which may match several functions. */
static inline bool probe_spec_has_wildcard(const struct probe_spec *spec)
{
	return spec->symbol && !spec->is_literal && strchr(spec->symbol, '*');
}

/*
 * Returns the length of the part of a probe selector that later items in the same list inherit,
 * such as "uprobe:libc:", or "usdt:FILE:PROVIDER:". Returns 0 if `item` is not a probe selector.
 */
size_t probe_prefix_length(const char *item);

/*
 * Parses one probe selector, for which probe_prefix_length() must not be 0. The caller must destroy
 * `ret` even after a failure.
 */
struct error *probe_parse_selector(const char *item, struct probe_spec *ret);

/* Returns whether `line` looks like a probe definition or its removal, and not like a selector. */
bool probe_is_definition(const char *line);

/*
 * Parses a line that probe_is_definition() accepts. For a removal, "-:[GROUP/]NAME", the result has
 * only a `group` and a `name`. The caller must destroy `ret` even after a failure.
 */
struct error *probe_parse_definition(const char *line, struct probe_spec *ret);

/*
 * Returns the length of a line in a file of definitions, without its # comment or carriage return.
 */
size_t probe_definition_length(const char *line);

/*
 * The next three functions return a selector's FILE, SYMBOL or USDT PROVIDER:NAME as it must be
 * written: in double quotes with backslash escapes if it would otherwise be misread, and else
 * unchanged. `in_definition` quotes a FILE for a definition instead. The caller frees the result.
 */
char *probe_quote_file(const char *path, bool in_definition);
char *probe_quote_symbol(const char *symbol);
char *probe_quote_marker(const char *name);

/*
 * Parses the FILE at `*at`, which may be quoted, and advances `*at` to the colon or the end that
 * follows it. Returns the path without its quoting, and the caller frees it.
 */
char *probe_take_file(const char **at);

/*
 * Builds a probe's selector, such as "uretprobe:FILE:SYMBOL", which the caller frees. It quotes
 * `file` as needed, but `symbol` must already be quoted.
 */
char *probe_format_selector(enum probe_target target, enum probe_form form, const char *file,
			    const char *symbol);

/*
 * Returns whether `spec` selects an event type, given the newline-separated `selectors` that name
 * the type. A selector matches if it equals the spec's `text`. Unless `exactly`, it also matches if
 * its file name and symbol match the spec's.
 */
bool probe_spec_matches(const struct probe_spec *spec, const char *selectors, bool exactly);

/*
 * Returns whether `file_name` equals `name`, or is a shared library with that short name. For
 * example, "libc.so.6" and "libc-2.31.so" both have the name "libc".
 */
bool library_has_name(const char *file_name, const char *name);
