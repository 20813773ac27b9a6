#include <ctype.h>
#include <inttypes.h>

#include "base/memory.h"
#include "kernel/attach/registers.h"
#include "probe/fetches.h"
#include "probe/print_definition.h"
#include "probe/saved_call.h"

enum { KERNEL_NAME_MAX = 63 };

/*
 * Prints the value of `fetch` after its first `derefs` derefs. With `is_in_memory`, it prints the
 * memory at `offset` from that value instead. Returns false if the kernel's syntax cannot express
 * it.
 */
static bool print_value(struct text *out, const struct probe *probe, const struct fetch *fetch,
			unsigned derefs, int64_t offset, bool is_in_memory)
{
	const struct deref *last = derefs ? &fetch->derefs[derefs - 1] : NULL;
	bool is_direct = last && last->access == ACCESS_DIRECT;
	bool is_own_address = is_direct &&
			      (fetch->origin == FROM_BASE ?
				       last->offset == REGISTER_IP :
				       last->offset == offsetof(struct saved_call, function));
	uint64_t place;
	if (is_in_memory && !last && fetch->origin == FROM_CONSTANT) {
		text_printf(out, "@0x%" PRIx64, (uint64_t)fetch->index + offset);
	} else if (is_in_memory && is_own_address && probe->object &&
		   object_offset_of(probe->object,
				    (fetch->origin == FROM_BASE ? probe->probe_address :
								  probe->address) +
					    offset,
				    0, &place)) {
		text_printf(out, "@+0x%" PRIx64, place);
	} else if (is_in_memory) {
		text_printf(out, "%+" PRId64 "(", offset);
		bool is_printable = print_value(out, probe, fetch, derefs, 0, false);
		text_putc(out, ')');
		return is_printable;
	} else if (last && !is_direct) {
		return print_value(out, probe, fetch, derefs - 1, last->offset, true);
	} else if (!last) {
		text_printf(out, fetch->origin == FROM_RESULT ? "$retval" : "\\%" PRId64,
			    fetch->index);
	} else if (fetch->origin == FROM_FRAME) {
		text_printf(out, "$arg%zu",
			    (last->offset - offsetof(struct saved_call, arguments)) / 8 + 1);
		return !is_own_address;
	}
	for (size_t i = 0; is_direct && !is_in_memory && i < COUNT_OF(named_registers); i++)
		if (named_registers[i].offset == last->offset)
			text_printf(out, "%%%.*s", (int)strcspn(named_registers[i].names, " "),
				    named_registers[i].names);
	return true;
}

/* Prints "FETCH:TYPE". Returns false if the kernel's syntax cannot express the field. */
static bool print_fetch(struct text *out, const struct probe *probe, const struct field *field,
			const struct field_fetch *field_fetch)
{
	const struct fetch *fetch = &field_fetch->fetch;
	struct field_type type = field->type;
	if (fetch->finish == probe_finish_task_name) {
		text_puts(out, "$comm");
		return true;
	}
	bool is_printable = print_value(out, probe, fetch, fetch->deref_count, fetch->addend,
					field_fetch->storage != STORE_NUMBER);
	if (fetch->finish == probe_finish_bits)
		text_printf(out, ":b%d@%d/%d", fetch->finish_args[0], fetch->finish_args[1],
			    8 * fetch->derefs[fetch->deref_count - !!fetch->deref_count].size);
	else if (type.shape == SHAPE_STRING)
		text_puts(out, ":string");
	else
		text_printf(out, ":%c%d",
			    type.style == STYLE_HEX || type.style == STYLE_POINTER ? 'x' :
			    type.is_signed					   ? 's' :
										     'u',
			    8 * type.size);
	if (type.shape == SHAPE_ARRAY)
		text_printf(out, "[%u]", field_fetch->size / type.size);
	is_printable &= field_fetch->storage != STORE_NUMBER || !fetch->addend;
	return is_printable && (!fetch->finish || fetch->finish == probe_finish_bits);
}

/* Prints up to `most` characters of a name, with _ for each that the kernel does not allow. */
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
		   probe->target == PROBE_USDT && strchr(name, ':') ? strchr(name, ':') + 1 : name,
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

	for (size_t i = 0; i < kernel_event_recorded_count(event); i++) {
		const struct field *field = &event->type.fields[i];
		size_t before = out->length;
		// A definition cannot have a field called duration, which a parameter may be.
		text_putc(out, ' ');
		print_name(out, field->name, EVENT_NAME_MAX);
		text_puts(out, strcmp(field->name, "duration") == 0 ? "_=" : "=");
		if (strcmp(field->name, "ip") == 0 || strcmp(field->name, "parent_ip") == 0 ||
		    event->field_fetches[i].storage == STORE_ENTRY_TIME ||
		    !print_fetch(out, probe, field, &event->field_fetches[i]))
			out->length = before;
	}
	if (is_return && !probe->exit_points.uses_return_probe)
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
