/* XML that is only elements and text. A document type is refused, so no entity is ever fetched. */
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

/* Set the first member, and zero the rest. */
struct xml_writer {
	struct text *out;
	unsigned depth;
	const char *open[16];
	bool has_failed; /* on text that XML cannot hold */
};

void xml_open(struct xml_writer *writer, const char *name);
void xml_close(struct xml_writer *writer);
/* Leaves it out if the text is NULL. */
void xml_put(struct xml_writer *writer, const char *name, const char *text);
void xml_put_number(struct xml_writer *writer, const char *name, int64_t number);
void xml_put_bool(struct xml_writer *writer, const char *name, bool value);
