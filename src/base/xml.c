#include "base/xml.h"

#include <ctype.h>
#include <expat.h>
#include <stdlib.h>

#include "base/memory.h"

enum { DEPTH_MAX = 32, ELEMENTS_MAX = 1 << 18 };

struct builder {
	XML_Parser parser;
	struct xml_element *open[DEPTH_MAX];
	unsigned depth;
	size_t count;
	const char *refusal;
};

/* Newer versions of Expat deprecate this function for one that older versions lack. */
static unsigned long current_line(XML_Parser parser)
{
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
	return XML_GetCurrentLineNumber(parser);
#pragma GCC diagnostic pop
}

static void refuse(struct builder *builder, const char *why)
{
	builder->refusal = why;
	XML_StopParser(builder->parser, false);
}

static void begin_element(void *argument, const char *name, const char **attributes UNUSED)
{
	struct builder *builder = argument;
	if (builder->refusal)
		return;
	if (builder->depth + 1 == DEPTH_MAX || ++builder->count > ELEMENTS_MAX) {
		refuse(builder, "its elements are too many, or nest too deeply");
		return;
	}
	struct xml_element *parent = builder->open[builder->depth],
			   *element = xcalloc(1, sizeof(*element));
	*element = (struct xml_element){ xstrdup(name), .line = current_line(builder->parser) };
	builder->open[++builder->depth] = *array_push(parent->children, parent->child_count) =
		element;
}

static void end_element(void *argument, const char *name UNUSED)
{
	struct builder *builder = argument;
	struct text *text = builder->refusal ? NULL : &builder->open[builder->depth--]->text;
	while (text && text->length && isspace((unsigned char)text->data[text->length - 1]))
		text->length--;
}

static void add_text(void *argument, const char *bytes, int size)
{
	struct builder *builder = argument;
	struct text *text = &builder->open[builder->depth]->text;
	for (; size && !text->length && isspace((unsigned char)*bytes); size--)
		bytes++;
	text_add(text, bytes, size);
}

static void refuse_doctype(void *builder, const char *name UNUSED, const char *system UNUSED,
			   const char *public UNUSED, int has_subset UNUSED)
{
	refuse(builder, "it has a document type, whose entities are never read");
}

struct error *xml_parse(struct xml_element *root, const char *bytes, size_t size)
{
	*root = (struct xml_element){ 0 };
	struct builder builder = { XML_ParserCreate(NULL), .open = { root } };
	if (!builder.parser)
		return error_new("out of memory");
	XML_SetUserData(builder.parser, &builder);
	XML_SetElementHandler(builder.parser, begin_element, end_element);
	XML_SetCharacterDataHandler(builder.parser, add_text);
	XML_SetStartDoctypeDeclHandler(builder.parser, refuse_doctype);
	// An editor that saves as UTF-16 leaves the declaration as it was.
	if (size >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0))
		XML_SetEncoding(builder.parser, "UTF-16");
	struct error *err =
		XML_Parse(builder.parser, bytes, (int)size, true) == XML_STATUS_OK ?
			NULL :
			error_new("line %lu: %s", current_line(builder.parser),
				  builder.refusal ?
					  builder.refusal :
					  XML_ErrorString(XML_GetErrorCode(builder.parser)));
	XML_ParserFree(builder.parser);
	return err;
}

void xml_destroy(struct xml_element *element)
{
	for (size_t i = 0; i < element->child_count; i++) {
		xml_destroy(element->children[i]);
		free(element->children[i]);
	}
	free(element->children);
	free(element->name);
	text_destroy(&element->text);
}

struct xml_element *xml_take(struct xml_element *parent, const char *name)
{
	for (size_t i = 0; parent && i < parent->child_count; i++) {
		struct xml_element *child = parent->children[i];
		if (!child->is_used && strcmp(child->name, name) == 0) {
			child->is_used = true;
			return child;
		}
	}
	return NULL;
}

const char *xml_take_text(struct xml_element *parent, const char *name)
{
	struct xml_element *child = xml_take(parent, name);
	return child ? text_string(&child->text) : NULL;
}

void xml_mark_all_used(struct xml_element *element)
{
	for (size_t i = 0; element && i < element->child_count; i++) {
		element->children[i]->is_used = true;
		xml_mark_all_used(element->children[i]);
	}
}

const struct xml_element *xml_find_unused(const struct xml_element *element)
{
	const struct xml_element *found = NULL;
	for (size_t i = 0; i < element->child_count && !found; i++) {
		const struct xml_element *child = element->children[i];
		found = !child->is_used && (child->child_count || child->text.length) ?
				child :
				xml_find_unused(child);
	}
	return found;
}
