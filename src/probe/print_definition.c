/* Prints probes in the kernel's own syntax, as tracefs takes them. */
#include <ctype.h>
#include <inttypes.h>

#include "probe/fetch_syntax.h"
#include "probe/probe.h"

enum { KERNEL_NAME_MAX = 63 };

static void print_name(struct text *out, const char *name, size_t most)
{
	for (size_t i = 0; name[i] && i < most; i++)
		text_putc(out, isalpha((unsigned char)name[i]) ||
					       (i && isdigit((unsigned char)name[i])) ?
				       name[i] :
				       '_');
}

static void print_definition(struct text *out, const struct probe *probe,
			     const struct kernel_event *event, bool is_return)
{
	scoped_free char *name = event_type_phase_name(&event->type, PHASE_INSTANT);
	const char *suffix = phase_suffix(event->type.phase);
	text_puts(out, is_return ? "r:" : "p:");
	print_name(out,
		   probe->group	 ? probe->group :
		   probe->object ? "uprobes" :
				   "kprobes",
		   KERNEL_NAME_MAX);
	text_putc(out, '/');
	print_name(out,
		   probe->target == PROBE_MARKER && strchr(name, ':') ? strchr(name, ':') + 1 :
									name,
		   KERNEL_NAME_MAX - strlen(suffix));
	text_printf(out, "%s ", suffix);

	uint64_t offset = 0;
	if (probe->object) {
		object_offset_of(probe->object, is_return ? probe->address : probe->probe_address,
				 0, &offset);
		scoped_free char *path = probe_quote_file(probe->object->path, true);
		text_printf(out, "%s:0x%" PRIx64, path, offset);
	} else if (probe->has_namesakes) {
		text_printf(out, "0x%" PRIx64, probe->address);
	} else {
		const char *module = probe->symbol->version;
		text_printf(out, "%s%s%s", module ? module : "", module ? ":" : "",
			    probe->symbol->name);
		if (!probe->is_start)
			text_printf(out, "+%" PRIu64, probe->address - probe->symbol->address);
	}
	if (probe->semaphore)
		text_printf(out, "(0x%" PRIx64 ")", probe->semaphore);

	for (size_t i = 0; i < kernel_event_recorded(event); i++) {
		const struct field *field = &event->type.fields[i];
		size_t before = out->length;
		// A definition cannot have a field called duration, which a parameter may be.
		text_putc(out, ' ');
		print_name(out, field->name, EVENT_NAME_MAX);
		text_puts(out, strcmp(field->name, "duration") == 0 ? "_=" : "=");
		if (strcmp(field->name, "ip") == 0 || strcmp(field->name, "parent_ip") == 0 ||
		    event->field_fetches[i].storage == HOLD_START ||
		    !fetch_print(out, probe, field, &event->field_fetches[i]))
			out->length = before;
	}
	if (is_return && !probe->exit_points.may_replace)
		text_puts(out, " # weft probes its return instructions; the kernel's own return "
			       "probe may harm it");
	text_putc(out, '\n');
}

void probe_print_definitions(struct text *out, const struct event_site *site)
{
	const struct probe *probe = probe_of(site);
	for (int phase = PHASE_INSTANT; phase <= PHASE_EXIT; phase++)
		if (site->events[phase].type.name)
			print_definition(out, probe, &site->events[phase],
					 phase == PHASE_EXIT || probe->form == PROBE_RETURN);
}
