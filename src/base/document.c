#include "base/document.h"

#include <stdlib.h>

#include "base/escape.h"

static void indent(struct document *document)
{
	for (unsigned i = 0; i < document->depth; i++)
		text_putc(document->out, '\t');
}

struct text *document_json_value(struct document *document, const char *name)
{
	struct text *out = document->out;
	if (!document->depth)
		return out;
	char last = out->data[out->length - 1];
	if (last != '{' && last != '[')
		text_puts(out, ", ");
	if (!document->open[document->depth - 1].is_list) {
		escape_json(out, name, strlen(name));
		text_puts(out, ": ");
	}
	return out;
}

static struct text *begin_value(struct document *document, const char *name)
{
	if (document->format == DOCUMENT_JSON)
		return document_json_value(document, name);
	if (document->format == DOCUMENT_XML)
		indent(document);
	text_printf(document->out, document->format == DOCUMENT_XML ? "<%s>" : ", %s: ", name);
	return document->out;
}

static void end_value(struct document *document, const char *name)
{
	if (document->format == DOCUMENT_XML)
		text_printf(document->out, "</%s>\n", name);
}

static void open_level(struct document *document, const char *name, bool is_list)
{
	if (document->depth == DOCUMENT_DEPTH_MAX)
		abort();
	if (document->format == DOCUMENT_JSON)
		text_putc(begin_value(document, name), is_list ? '[' : '{');
	else if (document->format == DOCUMENT_XML)
		text_putc(begin_value(document, name), '\n');
	document->open[document->depth].name = name;
	document->open[document->depth++].is_list = is_list;
}

void document_open_object(struct document *document, const char *name)
{
	open_level(document, name, false);
}

void document_open_list(struct document *document, const char *name)
{
	open_level(document, name, true);
}

static void close_level(struct document *document)
{
	if (!document->depth)
		abort();
	document->depth--;
	if (document->format == DOCUMENT_JSON) {
		text_putc(document->out, document->open[document->depth].is_list ? ']' : '}');
	} else if (document->format == DOCUMENT_XML) {
		indent(document);
		end_value(document, document->open[document->depth].name);
	}
}

void document_close(struct document *document)
{
	close_level(document);
	// Every XML element ends its own line.
	if (!document->depth && document->format != DOCUMENT_XML)
		text_putc(document->out, '\n');
}

struct document document_reopen_json(struct text *out)
{
	out->length -= strlen("}\n");
	return (struct document){ out, DOCUMENT_JSON, .depth = 1 };
}

/* Unlike escape_xml(), this keeps every character, because weft reads saved sessions back. */
static void put_xml_text(struct document *document, const char *text)
{
	scoped_text struct text escaped = { 0 };
	for (;; text++) {
		size_t length = strcspn(text, "<>&\t\n\r");
		escaped.length = 0;
		escape_terminal(&escaped, text, length);
		document->has_failed |= escaped.length != length;
		text_add(document->out, text, length);
		text += length;
		if (!*text)
			return;
		const char *entity = *text == '<' ? "lt" :
				     *text == '>' ? "gt" :
				     *text == '&' ? "amp" :
						    NULL;
		if (entity)
			text_printf(document->out, "&%s;", entity);
		else
			text_printf(document->out, "&#%d;", *text);
	}
}

void document_text(struct document *document, const char *name, const char *text)
{
	if (!text) {
		if (document->format == DOCUMENT_JSON)
			text_puts(begin_value(document, name), "null");
		return;
	}
	struct text *out = begin_value(document, name);
	if (document->format == DOCUMENT_JSON)
		escape_json(out, text, strlen(text));
	else if (document->format == DOCUMENT_XML)
		put_xml_text(document, text);
	else
		escape_terminal(out, text, strlen(text));
	end_value(document, name);
}

void document_title(struct document *document, const char *name, const char *text)
{
	if (document->format == DOCUMENT_PLAIN)
		escape_terminal(document->out, text, strlen(text));
	else
		document_text(document, name, text);
}

void document_unsigned(struct document *document, const char *name, uint64_t number)
{
	text_unsigned(begin_value(document, name), number, 0);
	end_value(document, name);
}

void document_signed(struct document *document, const char *name, int64_t number)
{
	text_signed(begin_value(document, name), number);
	end_value(document, name);
}

void document_optional(struct document *document, const char *name, bool is_known, int64_t number)
{
	if (is_known)
		document_signed(document, name, number);
	else
		document_text(document, name, NULL);
}

void document_bool(struct document *document, const char *name, bool value)
{
	text_puts(begin_value(document, name), value ? "true" : "false");
	end_value(document, name);
}

void document_number(struct document *document, const char *name, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	text_vprintf(begin_value(document, name), format, args);
	va_end(args);
	end_value(document, name);
}

void document_strings(struct document *document, const char *name, const struct strings *list)
{
	document_open_list(document, name);
	for (size_t i = 0; i < list->count; i++) {
		if (document->format == DOCUMENT_PLAIN && i == 0)
			begin_value(document, name);
		else
			document_plain(document, " ");
		document_title(document, "item", list->items[i]);
	}
	close_level(document);
}

void document_plain(struct document *document, const char *words)
{
	if (document->format == DOCUMENT_PLAIN)
		text_puts(document->out, words);
}
