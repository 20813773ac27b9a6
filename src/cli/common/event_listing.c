#include "cli/common/event_listing.h"

#include <sys/param.h>

#include "base/document.h"
#include "base/escape.h"
#include "base/memory.h"
#include "event/level.h"
#include "runtime/event/context.h"

/* Of a kernel's event: the one that has its system, or else the first. */
static struct substring main_selector(const struct event_type *type)
{
	const char *second = strchr(type->selectors, '\n') + 1;
	const char *line = text_has_prefix(second, "kernel:") ? second : type->selectors;
	return (struct substring){ line, strcspn(line, "\n") };
}

void listing_json(struct text *out, const struct listed *listed)
{
	const struct event_type *type = listed->type;
	scoped_free char *pair = type->phase ? event_type_phase_name(type, PHASE_INSTANT) : NULL;
	struct substring selector = type->selectors ? main_selector(type) :
						      event_type_name(type).name;
	scoped_free char *selector_text = xstrndup(selector.text, selector.length);
	struct document document = { out, .format = DOCUMENT_JSON };
	document_open_object(&document, NULL);
	document_text(&document, "name", type->name);
	document_text(&document, "selector", selector_text);
	document_text(&document, "pair", pair);
	document_optional(&document, "level", type->level != LEVEL_ANY, type->level);
	document_open_list(&document, "fields");
	for (size_t i = 0; i < type->field_count; i++) {
		scoped_text struct text described = { 0 };
		field_type_describe(&described, type->fields[i].type);
		document_open_object(&document, NULL);
		document_text(&document, "name", type->fields[i].name);
		document_text(&document, "type", text_string(&described));
		document_close(&document);
	}
	document_close(&document);
	document_text(&document, "object", listed->object);
	document_optional(&document, "pid", listed->pid, listed->pid);
	document_text(&document, "unavailable", listed->why_untraceable);
	document_close(&document);
}

void listing_text(struct text *out, const struct listed *listed, bool with_fields)
{
	const struct event_type *type = listed->type;
	escape_terminal(out, type->name, strlen(type->name));
	text_printf(out, "%*s ", MAX((type->selectors ? 40 : 32) - (int)strlen(type->name), 0), "");
	if (type->selectors)
		escape_terminal(out, main_selector(type).text, main_selector(type).length);
	else
		text_printf(out, "%-*s", listed->object ? 15 : 0, level_name(type->level));
	if (listed->object)
		escape_terminal(out, listed->object, strlen(listed->object));
	if (listed->why_untraceable)
		text_printf(out, "  (cannot be traced: %s)", listed->why_untraceable);
	text_putc(out, '\n');

	for (size_t i = 0; with_fields && i < type->field_count; i++) {
		text_puts(out, "    ");
		escape_terminal(out, type->fields[i].name, strlen(type->fields[i].name));
		text_puts(out, ": ");
		field_type_describe(out, type->fields[i].type);
		text_putc(out, '\n');
	}
}

static void list_context(struct text *out, bool json, const char *name, struct field_type type,
			 bool applications, bool kernel)
{
	scoped_text struct text described = { 0 };
	field_type_describe(&described, type);
	if (!json) {
		text_printf(out, "%-16s %-7s %s%s%s\n", name, text_string(&described),
			    applications ? "applications" : "", applications && kernel ? ", " : "",
			    kernel ? "kernel" : "");
		return;
	}
	struct document document = { out, .format = DOCUMENT_JSON };
	document_open_object(&document, NULL);
	document_text(&document, "name", name);
	document_text(&document, "type", text_string(&described));
	document_bool(&document, "applications", applications);
	document_bool(&document, "kernel", kernel);
	document_close(&document);
}

void listing_contexts(struct text *out, bool json)
{
	for (int context = 0; context < CONTEXT_COUNT; context++)
		list_context(out, json, context_table[context].name, context_table[context].type,
			     CONTEXTS_OF_APPLICATIONS & CONTEXT_BIT(context),
			     CONTEXTS_OF_KERNEL & CONTEXT_BIT(context));
	const struct field_type addresses = { SHAPE_ARRAY, STYLE_HEX, 8, false };
	list_context(out, json, "callstack-user", addresses, true, true);
	list_context(out, json, "callstack-kernel", addresses, false, true);
	list_context(out, json, "perf:thread:NAME", (struct field_type)TYPE_U64, true, false);
	list_context(out, json, "perf:cpu:NAME", (struct field_type)TYPE_U64, false, true);
}
