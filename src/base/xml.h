/*
 * Parses XML into a tree of elements and their text, ignoring attributes. A document type
 * declaration is refused, so no external entity is ever fetched. The tree records which elements
 * the caller has used, so that it can report those that it did not understand. To write XML, see
 * document.h.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* One element of a parsed document. */
struct xml_element {
	char *name;
	struct text text;   /* the element's own text, without leading or trailing white space */
	unsigned long line; /* the line of the element's start tag */
	bool is_used;	    /* the caller has taken the element, or marked it as used */
	struct xml_element **children;
	size_t child_count;
};

/*
 * Parses a document into `root`, a nameless element whose only child is the document's top element.
 * The caller must destroy `root` even after a failure.
 */
struct error *xml_parse(struct xml_element *root, const char *bytes, size_t size);
void xml_destroy(struct xml_element *element);

/*
 * Returns the first unused child of `parent` that is called `name`, and marks it as used. Returns
 * NULL if there is none, or if `parent` is NULL.
 */
struct xml_element *xml_take(struct xml_element *parent, const char *name);

/*
 * Marks the first unused child called `name` as used, and returns its text, or NULL if there is
 * none.
 */
const char *xml_take_text(struct xml_element *parent, const char *name);

/* Marks every descendant of `element` as used. `element` may be NULL. */
void xml_mark_all_used(struct xml_element *element);

/* Returns the first descendant of `element` that is unused and has text or children, or NULL. */
const struct xml_element *xml_find_unused(const struct xml_element *element);
