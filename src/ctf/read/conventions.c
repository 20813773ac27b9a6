#include "ctf/read/conventions.h"

#include <limits.h>
#include <stdlib.h>

#include "base/escape.h"
#include "ctf/common/format.h"
#include "event/tracepoint_names.h"

/* A span's entry and exit are known by their names and their first field. */
static enum phase find_phase(const struct event_type *type)
{
	size_t length = strlen(type->name);
	for (enum phase phase = PHASE_ENTRY; phase <= PHASE_EXIT; phase++) {
		size_t suffix = strlen(phase_suffix(phase));
		if (length > suffix &&
		    strcmp(type->name + length - suffix, phase_suffix(phase)) == 0 &&
		    type->field_count >= (phase == PHASE_EXIT ? 3 : 1) &&
		    type->fields[0].type.shape == SHAPE_NUMBER &&
		    (phase == PHASE_ENTRY || (type->fields[1].type.shape == SHAPE_NUMBER &&
					      type->fields[2].type.shape == SHAPE_NUMBER)) &&
		    strcmp(type->fields[0].name, "span_id") == 0)
			return phase;
	}
	return PHASE_INSTANT;
}

static void read_selectors(struct event_type *type, const char *words)
{
	scoped_free char *copy = xstrdup(words);
	scoped_text struct text selectors = { 0 };
	for (char *rest = copy; rest;) {
		char *word = strsep(&rest, " ");
		unsigned long number =
			strchr(word, '=') ? strtoul(strchr(word, '=') + 1, NULL, 10) : ULONG_MAX;
		if (text_has_prefix(word, "half=") && number <= PHASE_EXIT &&
		    strlen(type->name) > strlen(phase_suffix(number)))
			type->phase = number;
		else if (text_has_prefix(word, "arg") && number < type->field_count)
			type->fields[number].argument = strtoul(word + strlen("arg"), NULL, 10);
		else
			text_printf(&selectors, "%s\n", unescape_word(word));
	}
	// A probe can be selected by its event's name too.
	scoped_free char *name = event_type_phase_name(type, PHASE_INSTANT);
	if (!text_has_prefix(text_string(&selectors), "syscall:") &&
	    !text_has_prefix(selectors.data, "kernel:"))
		text_printf(&selectors, "kernel:%s\n", name);
	type->selectors = text_take(&selectors);
}

/* LTTng names a tracepoint SYSTEM_NAME, or just NAME if that already begins with its system's. */
static char *guess_tracepoint_selectors(const char *name)
{
	scoped_text struct text selectors = { 0 };
	text_printf(&selectors, "kernel:%s\n", name);
	const char *system;
	scoped_free char *kernel_name = tracepoint_kernel_name(name, &system);
	if (kernel_name)
		text_printf(&selectors, "kernel:%s\nkernel:%s:%s\nkernel:%s:%s\n", kernel_name,
			    system, kernel_name, system, name);
	int length = (int)strcspn(name, "_");
	if (name[length])
		text_printf(&selectors, "kernel:%.*s:%s\nkernel:%.*s:%s\n", length, name, name,
			    length, name, name + length + 1);
	return text_take(&selectors);
}

/* In LTTng's kernel traces, an event's phase and selectors can only be told from its name. */
static void guess_selectors(struct event_type *type)
{
	const char *call =
		type->name + (text_has_prefix(type->name, "compat_") ? strlen("compat_") : 0);
	type->phase = text_has_prefix(call, "syscall_entry_") ? PHASE_ENTRY :
		      text_has_prefix(call, "syscall_exit_")  ? PHASE_EXIT :
								PHASE_INSTANT;
	type->selectors = type->phase ? xasprintf("syscall:%s\n",
						  strchr(call + strlen("syscall_"), '_') + 1) :
					guess_tracepoint_selectors(type->name);
}

void event_type_interpret(struct event_type *type, const char *uri, bool is_kernel)
{
	type->has_unwritten = strcmp(uri, FILTER_ONLY_FIELDS_URI) == 0;
	// A user's trace has selectors for the probes that run inside its processes.
	if (text_has_prefix(uri, is_kernel ? WEFT_URI_SCHEME : WEFT_URI_SCHEME "half="))
		read_selectors(type, uri + strlen(WEFT_URI_SCHEME));
	else if (is_kernel)
		guess_selectors(type);
	else
		type->phase = find_phase(type);
}
