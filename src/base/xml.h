/*
 * Parses XML that has only elements and text. A document type is refused, so no entity is ever
 * fetched. To write XML, see document.h.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

struct xml {
	char *name;
	struct text text; /* without the space around it */
	unsigned long line;
	bool is_used;
	struct xml **children;
	size_t child_count;
};

/* The root must be destroyed after a failure too. Its only child is the document's element. */
struct error *xml_parse(struct xml *root, const char *bytes, size_t size);
void xml_destroy(struct xml *element);

/* The first child with a name that is not yet used, which it then is. NULL has none. */
struct xml *xml_take(struct xml *parent, const char *name);
/* That child's text, or NULL. */
const char *xml_take_text(struct xml *parent, const char *name);
void xml_use_all(struct xml *element);
/* The first element within that is not used and not empty, or NULL. */
const struct xml *xml_find_unused(const struct xml *element);
