/* The source "kernel:": every tracepoint, with the fields that tracefs gives it. */

#include <stdlib.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/memory.h"
#include "event/tracepoint_names.h"
#include "kernel/attach/task_fetch.h"
#include "kernel/attach/tracefs.h"
#include "kernel/sources/block_layer.h"
#include "kernel/sources/scheduler.h"
#include "kernel/sources/wake_source.h"

static void add_tracepoint(struct points *points, const char *system, const char *name)
{
	scoped_free char *renamed = tracepoint_lttng_name(system, name);
	scoped_text struct text spellings = { 0 };
	text_printf(&spellings, "kernel:%s\nkernel:%s:%s\n", renamed, system, name);
	if (strcmp(renamed, name) != 0)
		text_printf(&spellings, "kernel:%s\nkernel:%s:%s\n", name, system, renamed);
	struct point *point = points_add(points, &tracepoint_source, HALF_WHOLE, renamed,
					 text_string(&spellings));
	point->system = xstrdup(system);
	point->name = xstrdup(name);
	if (strcmp(system, "syscalls") == 0 &&
	    (text_has_prefix(name, "sys_enter_") || text_has_prefix(name, "sys_exit_")))
		point->refusal = xasprintf("it is a system call; use 'syscall:%s'",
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
			add_tracepoint(&catalog->points, system, name);
	}
	return NULL;
}

/* R0 has a length and an offset, which is from the place in the first detail. */
static void finish_location(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	struct assembly *code = &gen->code;
	asm_move(code, R1, R0);
	asm_op(code, BPF_RSH, R1, 16);
	frame_store(code, FRAME_LENGTH, R1);
	asm_op(code, BPF_AND, R0, 0xffff);
	asm_op(code, BPF_ADD, R0, fetch->details[0]);
	asm_op(code, BPF_ADD, R0, BASE);
}

static struct fetch fetch_number(const struct format_field *format)
{
	enum access access = format->offset % format->size ? ACCESS_KERNEL : ACCESS_DIRECT;
	return (struct fetch){ FROM_BASE, .hops = { { format->offset, format->size, access } },
			       .hop_count = 1 };
}

static struct field_type element_type(const struct kernel *kernel,
				      const struct format_field *format)
{
	const struct field_type bytes = { SHAPE_BYTES, STYLE_HEX, 1, false };
	if (strcmp(format->type, "char") == 0 || strcmp(format->type, "const char") == 0)
		return (struct field_type)TYPE_STRING;
	scoped(field_destroy) struct field element = { 0 };
	if (!format_describe(&kernel->types, format->type, &element))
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

static void describe_number(const struct kernel *kernel, const struct format_field *format,
			    struct field *field, struct reading *reading)
{
	reading->fetch = fetch_number(format);
	if (!format_describe(&kernel->types, format->type, field) ||
	    (field->type.shape == SHAPE_STRING ? 8 : field->type.size) != format->size) {
		field_destroy(field);
		*field = (struct field){ .name = xstrdup(format->name),
					 .type = TYPE_INTEGER(format->size, format->is_signed) };
	}
	if (strcmp(format->type, "unsigned long") == 0 && names_address(format->name))
		field->type = (struct field_type)TYPE_POINTER;
	if (field->type.shape == SHAPE_STRING) {
		reading->holding = HOLD_STRING;
		reading->may_fail = true;
	}
}

static void add_field(const struct kernel *kernel, const struct format_field *format,
		      struct kernel_event *event)
{
	scoped(field_destroy) struct field field = { .name = xstrdup(format->name) };
	struct reading reading = { .access = ACCESS_KERNEL };
	if (format->kind == FORMAT_PLAIN && powerof2(format->size) && format->size <= 8) {
		describe_number(kernel, format, &field, &reading);
	} else if (format->kind >= FORMAT_DATA_LOC) {
		field.type = element_type(kernel, format);
		reading.holding = HOLD_RUN;
		reading.fetch = fetch_number(format);
		reading.fetch.finish = finish_location;
		reading.fetch.details[0] = format->kind == FORMAT_REL_LOC ?
						   (int32_t)(format->offset + format->size) :
						   0;
	} else {
		field.type = element_type(kernel, format);
		reading.holding = HOLD_FIXED;
		reading.size = MIN(format->size, STRING_MAX);
		reading.fetch = (struct fetch){ FROM_BASE, .addend = format->offset };
	}
	kernel_event_add(event, &field, &reading);
}

/* As LTTng has them in all the scheduler's events. */
static void restyle_scheduling(struct kernel_event *event)
{
	for (size_t i = 0; i < event->type.field_count; i++) {
		char *name = event->type.fields[i].name;
		if (strcmp(name, "pid") == 0)
			*name = 't';
		if (strcmp(name, "prio") == 0)
			event->readings[i].fetch.addend = -PRIORITY_BASE;
	}
}

/* A point's flags have a bit for each field that is the id of a task which puts it in scope. */
static void describe(struct kernel_catalog *catalog, struct point *point)
{
	const struct kernel *kernel = &catalog->kernel;
	if (point->refusal || typed_event_describe(kernel, point))
		return;
	scoped(format_destroy) struct format format;
	struct error *err = format_read(kernel->tracefs_fd, point->system, point->name, &format);
	if (err) {
		point->refusal = xstrdup(err->message);
		error_destroy(err);
		return;
	}

	point->number = format.id;
	struct format_field letters = { 0 };
	for (const struct format_field *field = format.fields;
	     field < format.fields + format.field_count; field++) {
		size_t index = point->events->type.field_count;
		if (strcmp(point->system, "sched") == 0 && strcmp(field->type, "pid_t") == 0 &&
		    index < 64)
			point->flags |= UINT64_C(1) << index;
		if (strcmp(point->system, "block") == 0 &&
		    block_add_request_flags(field, point->events)) {
			letters = *field;
			letters.name = (char *)"rwbs_text";
		} else if (field->size) {
			add_field(kernel, field, point->events);
		}
	}
	if (letters.name)
		add_field(kernel, &letters, point->events);
	if (strcmp(point->system, "sched") == 0)
		restyle_scheduling(point->events);
	// Its id is that of the child which the running task waits for, or 0.
	if (strcmp(point->name, "sched_process_wait") == 0)
		point->flags = 0;
}

enum { SWITCH_NEXT_ARGUMENT = 2 };

/* Readers such as Trace Compass learn which thread runs on a CPU only from this event. */
static bool is_recorded_switch(const struct hooks *hooks, const struct point *point)
{
	return hooks->rules->action == ACTION_RECORD && strcmp(point->name, "sched_switch") == 0;
}

static void emit_scope(const struct hooks *hooks, struct generator *gen, const struct point *point)
{
	const struct typed_event *typed = point->detail;
	uint64_t tasks = typed ? typed->tasks : point->flags;
	if (!tasks) {
		scope_emit_entry(&hooks->scope, gen);
		return;
	}
	label inside = asm_label(&gen->code);
	for (; tasks; tasks &= tasks - 1) {
		if (typed) {
			emit_argument(gen, R0, __builtin_ctzll(tasks));
			scope_emit_task_test(&hooks->scope, gen, inside);
		} else {
			emit_fetch(gen, &point->events->readings[__builtin_ctzll(tasks)].fetch, 0);
			scope_emit_id_test(&hooks->scope, gen, inside);
		}
	}
	if (typed && is_recorded_switch(hooks, point)) {
		emit_argument(gen, R0, SWITCH_NEXT_ARGUMENT);
		scope_emit_command_test(gen, inside);
	}
	asm_goto(&gen->code, gen->done);
	asm_place(&gen->code, inside);
	emit_current_task(gen);
	emit_enter_cpu(gen);
	gen->may_be_outside = point->events->stacks.halves;
	if (!gen->may_be_outside)
		return;
	label known = asm_label(&gen->code);
	frame_store(&gen->code, FRAME_STATE, 1);
	asm_move(&gen->code, R0, TASK);
	scope_emit_task_test(&hooks->scope, gen, known);
	frame_store(&gen->code, FRAME_STATE, 0);
	asm_place(&gen->code, known);
}

static struct error *attach_one(struct hooks *hooks, struct point *point)
{
	const struct typed_event *typed = point->detail;
	struct error *err = wakers_attach(hooks, point->events);
	if (err)
		return err;
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &hooks->environment);
	gen.interruptible = typed ? typed->interruptible : UNKNOWN;
	gen.preemptible = typed ? typed->preemptible : UNKNOWN;
	gen.is_quiet = strcmp(point->system, "lock") == 0 ||
		       strcmp(point->system, "preemptirq") == 0;

	hooks->records_switches |= is_recorded_switch(hooks, point);
	emit_scope(hooks, &gen, point);
	hooks_emit_event(hooks, &gen, point->events);
	struct hook hook = { .title = point->events->type.name, .refusal = &point->refusal };
	return typed ? hooks_add_typed(hooks, &gen, point->name, hook) :
		       hooks_add_tracepoint(hooks, &gen, point->number, hook);
}

static struct error *attach(struct hooks *hooks, struct point *points, size_t count)
{
	struct error *err = NULL;
	for (size_t i = 0; i < count && !err; i++)
		err = points[i].is_selected ? attach_one(hooks, &points[i]) : NULL;
	return err;
}

const struct source tracepoint_source = { "kernel:", list, describe, attach, NULL };
