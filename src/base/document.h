/*
 * Writes structured data as JSON, as XML, or as a line for people. The caller opens objects and
 * lists and adds named values. The writer does all the punctuation and escaping, so that text from
 * a traced program is never taken for markup.
 *
 *	JSON	{"name": "web", "events": 7}		one line for each outermost object
 *	XML	<session><name>web</name>...		one indented line for each element
 *	plain	web, events: 7				objects and lists leave no mark
 *
 * Only XML shows the name of an outermost object, or of a list's item. For the other formats,
 * that name may be NULL.
 */
#pragma once

#include "base/strings.h"
#include "base/text.h"

enum document_format { DOCUMENT_PLAIN, DOCUMENT_JSON, DOCUMENT_XML };

enum { DOCUMENT_DEPTH_MAX = 16 };

/*
 * A document that is being written. To begin one, set `out` and `format`, and zero the rest. JSON
 * is punctuated by looking at the last byte of `out`, so do not empty `out` while an object is
 * open.
 */
struct document {
	struct text *out;
	enum document_format format;
	unsigned depth;
	struct {
		const char *name;
		bool is_list;
	} open[DOCUMENT_DEPTH_MAX];
	bool has_failed; /* some text had a character that XML cannot hold */
};

/*
 * Begins a document in JSON if `json` is set, as by a command's --json option, and otherwise in the
 * plain format.
 */
static inline struct document document_json_or_plain(struct text *out, bool json)
{
	return (struct document){ out, .format = json ? DOCUMENT_JSON : DOCUMENT_PLAIN };
}

/* Opens the JSON object at the end of `out` again, so that members can be added to it. */
struct document document_reopen_json(struct text *out);

/*
 * Begins a nested object or list, which borrows `name` until the matching document_close(). Never
 * let input decide the depth: opening more than DOCUMENT_DEPTH_MAX at once aborts.
 */
void document_open_object(struct document *document, const char *name);
void document_open_list(struct document *document, const char *name);
/*
 * Closes the innermost object or list, and aborts if none is open. Closing the outermost one ends
 * the line. No other function ends a line of JSON or of the plain format.
 */
void document_close(struct document *document);

/* Adds a string. If `text` is NULL, JSON gets null, and the other formats get nothing. */
void document_text(struct document *document, const char *name, const char *text);

/*
 * Adds a string that a plain line shows alone, without its `name`. JSON and XML show it like any
 * other string. Use it for an object's first member.
 */
void document_title(struct document *document, const char *name, const char *text);

/* Adds an integer in decimal. */
void document_unsigned(struct document *document, const char *name, uint64_t number);
void document_signed(struct document *document, const char *name, int64_t number);

/* Adds `number` if `is_known`. Otherwise JSON gets null, and the other formats get nothing. */
void document_optional(struct document *document, const char *name, bool is_known, int64_t number);
void document_bool(struct document *document, const char *name, bool value);
/* Adds a number in a format of the caller's choice. The result is not escaped. */
__attribute__((format(printf, 3, 4))) void document_number(struct document *document,
							   const char *name, const char *format,
							   ...);
/* Adds a list of strings. A plain line has spaces between them, and omits an empty list. */
void document_strings(struct document *document, const char *name, const struct strings *list);
/* Begins a JSON member, and returns the text to which the caller must append its value as JSON. */
struct text *document_json_value(struct document *document, const char *name);

/* Adds words or layout to a plain line. It does nothing in the other formats. */
void document_plain(struct document *document, const char *words);
