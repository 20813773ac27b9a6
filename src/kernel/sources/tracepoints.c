/*
 * The source "kernel:", which offers every tracepoint with the fields that tracefs describes. A
 * site's `number` is the tracepoint's id. Its `flags` have a bit for each field that holds the id
 * of a thread whose being in scope puts the event in scope. A site that scheduler.h describes has a
 * struct raw_event as its `source_data` instead.
 */

#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "event/tracepoint_names.h"
#include "kernel/attach/kernel_source.h"
#include "kernel/attach/task_fetch.h"
#include "kernel/attach/tracefs.h"
#include "kernel/sources/block_layer.h"
#include "kernel/sources/scheduler.h"
#include "kernel/sources/wake_source.h"

static void add_tracepoint(struct event_sites *sites, const char *system, const char *name)
{
	scoped_free char *renamed = tracepoint_lttng_name(system, name);
	scoped_text struct text selectors = { 0 };
	text_printf(&selectors, "kernel:%s\nkernel:%s:%s\n", renamed, system, name);
	if (strcmp(renamed, name) != 0)
		text_printf(&selectors, "kernel:%s\nkernel:%s:%s\n", name, system, renamed);
	struct event_site *site = event_sites_add(sites, &tracepoint_source, PHASE_INSTANT, renamed,
						  text_string(&selectors));
	site->system = xstrdup(system);
	site->name = xstrdup(name);
	if (strcmp(system, "syscalls") == 0 &&
	    (text_has_prefix(name, "sys_enter_") || text_has_prefix(name, "sys_exit_")))
		site->why_untraceable = xasprintf("it is a system call; use 'syscall:%s'",
						  strchr(name + strlen("sys_"), '_') + 1);
}

static struct error *list(struct kernel_catalog *catalog)
{
	scoped_text struct text lines = { 0 };
	int code = file_read(catalog->kernel.tracefs_fd, "available_events", 64 * MIB, &lines);
	if (code)
		return error_advise(error_os(code, "cannot read tracefs"), "run weft as root");
	for (char *rest = (char *)text_string(&lines); rest;) {
		char *name = strsep(&rest, "\n");
		const char *system = strsep(&name, ":");
		if (name)
			add_tracepoint(&catalog->sites, system, name);
	}
	return NULL;
}

/*
 * Turns a __data_loc or __rel_loc word in R0 into the address of its data, and sets FRAME_LENGTH.
 * The word's offset counts from `finish_args[0]` in the tracepoint's record.
 */
static void finish_location(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	struct assembly *code = &gen->code;
	asm_move(code, R1, R0);
	asm_op(code, BPF_RSH, R1, 16);
	frame_store(code, FRAME_LENGTH, R1);
	asm_op(code, BPF_AND, R0, 0xffff);
	asm_op(code, BPF_ADD, R0, fetch->finish_args[0]);
	asm_op(code, BPF_ADD, R0, BASE);
}

static struct fetch fetch_number(const struct format_field *format)
{
	enum access access = format->offset % format->size ? ACCESS_KERNEL : ACCESS_DIRECT;
	return (struct fetch){ FROM_BASE, .derefs = { { format->offset, format->size, access } },
			       .deref_count = 1 };
}

static struct field_type element_type(const struct running_kernel *kernel,
				      const struct format_field *format)
{
	const struct field_type bytes = { SHAPE_BYTES, STYLE_HEX, 1, false };
	if (strcmp(format->type, "char") == 0 || strcmp(format->type, "const char") == 0)
		return (struct field_type)TYPE_STRING;
	scoped(field_destroy) struct field element = { 0 };
	if (!format_describe_type(&kernel->types, format->type, &element))
		return bytes;
	struct field_type type =
		element.type.shape == SHAPE_STRING ? (struct field_type)TYPE_POINTER : element.type;
	if ((type.size == 1 && !type.is_signed) ||
	    (format->kind == FORMAT_ARRAY && format->size % type.size))
		return bytes;
	type.shape = SHAPE_ARRAY;
	type.style = type.style == STYLE_ENUM ? STYLE_DECIMAL : type.style;
	return type;
}

/* The kernel keeps many addresses in an unsigned long. */
static bool names_address(const char *name)
{
	const char *last = strrchr(name, '_');
	last = last ? last + 1 : name;
	return strcmp(last, "ip") == 0 || strcmp(last, "addr") == 0 ||
	       strcmp(last, "address") == 0 || strcmp(last, "caller") == 0 ||
	       strcmp(name, "call_site") == 0;
}

static void describe_number(const struct running_kernel *kernel, const struct format_field *format,
			    struct field *field, struct field_fetch *field_fetch)
{
	field_fetch->fetch = fetch_number(format);
	if (!format_describe_type(&kernel->types, format->type, field) ||
	    (field->type.shape == SHAPE_STRING ? 8 : field->type.size) != format->size) {
		field_destroy(field);
		*field = (struct field){ .name = xstrdup(format->name),
					 .type = TYPE_INTEGER(format->size, format->is_signed) };
	}
	if (strcmp(format->type, "unsigned long") == 0 && names_address(format->name))
		field->type = (struct field_type)TYPE_POINTER;
	if (field->type.shape == SHAPE_STRING) {
		field_fetch->storage = STORE_STRING;
		field_fetch->may_fail = true;
	}
}

static void add_field(const struct running_kernel *kernel, const struct format_field *format,
		      struct kernel_event *event)
{
	scoped(field_destroy) struct field field = { .name = xstrdup(format->name) };
	struct field_fetch field_fetch = { .access = ACCESS_KERNEL };
	if (format->kind == FORMAT_PLAIN && powerof2(format->size) && format->size <= 8) {
		describe_number(kernel, format, &field, &field_fetch);
	} else if (format->kind >= FORMAT_DATA_LOC) {
		field.type = element_type(kernel, format);
		field_fetch.storage = STORE_SIZED_BYTES;
		field_fetch.fetch = fetch_number(format);
		field_fetch.fetch.finish = finish_location;
		field_fetch.fetch.finish_args[0] =
			format->kind == FORMAT_REL_LOC ? (int32_t)(format->offset + format->size) :
							 0;
	} else {
		field.type = element_type(kernel, format);
		field_fetch.storage = STORE_FIXED_BYTES;
		field_fetch.size = MIN(format->size, STRING_MAX);
		field_fetch.fetch = (struct fetch){ FROM_BASE, .addend = format->offset };
	}
	kernel_event_add(event, &field, &field_fetch);
}

/* Renames pid to tid and rebases prio, as LTTng does in all the scheduler's events. */
static void adopt_lttng_fields(struct kernel_event *event)
{
	for (size_t i = 0; i < event->type.field_count; i++) {
		char *name = event->type.fields[i].name;
		if (strcmp(name, "pid") == 0)
			*name = 't';
		if (strcmp(name, "prio") == 0)
			event->field_fetches[i].fetch.addend = -PRIORITY_BASE;
	}
}

static void describe(struct kernel_catalog *catalog, struct event_site *site)
{
	const struct running_kernel *kernel = &catalog->kernel;
	if (site->why_untraceable || raw_event_describe(kernel, site))
		return;
	scoped(format_destroy) struct tracepoint_format format;
	struct error *err = format_read(kernel->tracefs_fd, site->system, site->name, &format);
	if (err) {
		site->why_untraceable = xstrdup(err->message);
		error_destroy(err);
		return;
	}

	site->number = format.id;
	struct format_field letters = { 0 };
	for (const struct format_field *field = format.fields;
	     field < format.fields + format.field_count; field++) {
		size_t index = site->events->type.field_count;
		if (strcmp(site->system, "sched") == 0 && strcmp(field->type, "pid_t") == 0 &&
		    index < 64)
			site->flags |= UINT64_C(1) << index;
		if (strcmp(site->system, "block") == 0 &&
		    block_add_request_flags(field, site->events)) {
			letters = *field;
			letters.name = (char *)"rwbs_text";
		} else if (field->size) {
			add_field(kernel, field, site->events);
		}
	}
	if (letters.name)
		add_field(kernel, &letters, site->events);
	if (strcmp(site->system, "sched") == 0)
		adopt_lttng_fields(site->events);
	// This event's id is that of the child being waited for, or 0, so the running task decides
	// its scope.
	if (strcmp(site->name, "sched_process_wait") == 0)
		site->flags = 0;
}

enum { SWITCH_NEXT_ARGUMENT = 2 };

/* Readers such as Trace Compass learn which thread runs on a CPU only from this event. */
static bool is_recorded_switch(const struct hooks *hooks, const struct event_site *site)
{
	return hooks->rules->mode == RECORDER_RECORDS && strcmp(site->name, "sched_switch") == 0;
}

/*
 * Emits the start of the program, which exits unless the event is in scope, and sets TASK and AREA.
 * An event about other tasks can be in scope while the running task is not. If the event has
 * stacks, FRAME_STATE then says whether the running task is.
 */
static void emit_scope(const struct hooks *hooks, struct generator *gen,
		       const struct event_site *site)
{
	const struct raw_event *raw = site->source_data;
	uint64_t tasks = raw ? raw->task_arguments : site->flags;
	if (!tasks) {
		scope_emit_prologue(&hooks->scope, gen);
		return;
	}
	label inside = asm_label(&gen->code);
	for (; tasks; tasks &= tasks - 1) {
		if (raw) {
			emit_argument(gen, R0, __builtin_ctzll(tasks));
			scope_emit_task_test(&hooks->scope, gen, inside);
		} else {
			emit_fetch(gen, &site->events->field_fetches[__builtin_ctzll(tasks)].fetch,
				   0);
			scope_emit_id_test(&hooks->scope, gen, inside);
		}
	}
	if (raw && is_recorded_switch(hooks, site)) {
		emit_argument(gen, R0, SWITCH_NEXT_ARGUMENT);
		scope_emit_command_test(gen, inside);
	}
	asm_goto(&gen->code, gen->done);
	asm_place(&gen->code, inside);
	emit_current_task(gen);
	emit_enter_cpu(gen);
	gen->task_may_be_out_of_scope = site->events->stacks.kinds;
	if (!gen->task_may_be_out_of_scope)
		return;
	label known = asm_label(&gen->code);
	frame_store(&gen->code, FRAME_STATE, 1);
	asm_move(&gen->code, R0, TASK);
	scope_emit_task_test(&hooks->scope, gen, known);
	frame_store(&gen->code, FRAME_STATE, 0);
	asm_place(&gen->code, known);
}

static struct error *attach_one(struct hooks *hooks, struct event_site *site)
{
	const struct raw_event *raw = site->source_data;
	struct error *err = wake_source_attach(hooks, site->events);
	if (err)
		return err;
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &hooks->config);
	gen.interruptible = raw ? raw->interruptible : FLAG_UNKNOWN;
	gen.preemptible = raw ? raw->preemptible : FLAG_UNKNOWN;
	gen.must_not_wake = strcmp(site->system, "lock") == 0 || strcmp(site->system, "preemptir"
										      "q") == 0;

	hooks->records_switches |= is_recorded_switch(hooks, site);
	emit_scope(hooks, &gen, site);
	struct hook hook = { .title = site->events->type.name,
			     .why_untraceable = &site->why_untraceable };
	if (!raw)
		return hooks_add_tracepoint(hooks, &gen, site->events, site->number, hook);
	hooks_emit_event(hooks, &gen, site->events);
	return hooks_add_raw_tracepoint(hooks, &gen, site->name, hook);
}

static struct error *attach(struct hooks *hooks, struct event_site *sites, size_t count)
{
	struct error *err = NULL;
	for (size_t i = 0; i < count && !err; i++)
		err = sites[i].is_selected ? attach_one(hooks, &sites[i]) : NULL;
	return err;
}

const struct kernel_source tracepoint_source = { "kernel:", list, describe, attach, NULL };
