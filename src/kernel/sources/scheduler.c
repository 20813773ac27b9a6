#include "kernel/sources/scheduler.h"

#include "base/memory.h"
#include "kernel/attach/task_fetch.h"
#include "kernel/sources/wake_source.h"

struct raw_field {
	const char *name;
	const char *path; /* the members that lead from the argument; "" is the argument itself */
	uint8_t argument;
	int16_t addend;
	/* A field that has a `finish` also needs `type`, which BTF cannot tell from the path. */
	void (*finish)(struct generator *gen, const struct fetch *fetch, label failed);
	struct field_type type;
};

/*
 * Computes sched_switch's prev_state for the task in R0, as the kernel's own event does: the
 * highest of the state bits that it reports.
 */
static void finish_previous_state(struct generator *gen, const struct fetch *fetch UNUSED,
				  label failed UNUSED)
{
	enum { REPORTED = 0x7f, IDLE = 0x402, REPORT_IDLE = 0x80, PREEMPTED = 0x100 };
	enum { UNINTERRUPTIBLE = 2, RTLOCK_OR_FROZEN = 0x9000 };
	struct assembly *code = &gen->code;
	label after = asm_label(code);
	emit_load_member(gen, task_exit_state, 4);
	asm_move(code, R3, R0);
	emit_argument(gen, R1, 0);
	emit_argument(gen, R2, 3);
	asm_move(code, R0, PREEMPTED);
	asm_if(code, R1, BPF_JSET, 0xff, after);
	asm_move(code, R0, UNINTERRUPTIBLE);
	asm_if(code, R2, BPF_JSET, RTLOCK_OR_FROZEN, after);
	asm_op(code, BPF_OR, R3, R2);
	asm_op(code, BPF_AND, R2, IDLE);
	asm_move(code, R0, REPORT_IDLE);
	asm_if(code, R2, BPF_JEQ, IDLE, after);
	asm_op(code, BPF_AND, R3, REPORTED);
	for (int shift = 1; shift <= 4; shift *= 2) {
		asm_move(code, R1, R3);
		asm_op(code, BPF_RSH, R1, shift);
		asm_op(code, BPF_OR, R3, R1);
	}
	asm_address(code, R0, R3, 1);
	asm_op(code, BPF_RSH, R0, 1);
	asm_place(code, after);
}

/* Computes sched_pi_setprio's newprio. R0 is the task that lends its priority, or NULL. */
static void finish_new_priority(struct generator *gen, const struct fetch *fetch UNUSED,
				label failed UNUSED)
{
	struct assembly *code = &gen->code;
	label not_boosted = asm_label(code), after = asm_label(code);
	emit_argument(gen, R1, 0);
	asm_load(code, 4, R1, R1, gen->config->offsets->task_normal_prio);
	asm_extend(code, R1, 4, true);
	asm_if(code, R0, BPF_JEQ, 0, not_boosted);
	emit_load_member(gen, task_prio, 4);
	asm_extend(code, R0, 4, true);
	asm_if(code, R0, BPF_JSLT, R1, after);
	asm_place(code, not_boosted);
	asm_move(code, R0, R1);
	asm_place(code, after);
	asm_op(code, BPF_SUB, R0, PRIORITY_BASE);
}

// clang-format off
#define FIELDS(...) (const struct raw_field[]){ __VA_ARGS__, { 0 } }
#define FIELD(name, index, path) { name, path, .argument = index }
#define PRIORITY(name, index) { name, "prio", index, .addend = -PRIORITY_BASE }
#define COMPUTED(name, index, how, as) { name, "", index, 0, how, as }
#define TASK_FIELDS(prefix, index) \
	FIELD(prefix "comm", index, "comm"), FIELD(prefix "tid", index, "pid"), \
	PRIORITY(prefix "prio", index)
#define TYPE_IDS { SHAPE_ARRAY, STYLE_DECIMAL, 4, true }
#define WAKE(name) \
	{ "sched", name, 1, 0, 0, FIELDS(TASK_FIELDS("", 0), FIELD("target_cpu", 0, "thread_info.cpu")) }
#define SOFTIRQ(name, interruptible) { "irq", name, 0, interruptible, 0, FIELDS(FIELD("vec", 0, "")) }
#define VECTOR(name) \
	{ "irq_vectors", name "_entry", 0, 0, 0, FIELDS(FIELD("vector", 0, "")) }, \
	{ "irq_vectors", name "_exit", 0, 0, 0, FIELDS(FIELD("vector", 0, "")) }

static const struct raw_event events[] = {
	{ "sched", "sched_switch", 6, 0, 0, FIELDS(
		TASK_FIELDS("prev_", 1),
		COMPUTED("prev_state", 1, finish_previous_state, TYPE_I64),
		TASK_FIELDS("next_", 2)) },
	WAKE("sched_waking"),
	WAKE("sched_wakeup"),
	WAKE("sched_wakeup_new"),
	{ "sched", "sched_migrate_task", 1, 0, 0, FIELDS(
		TASK_FIELDS("", 0), FIELD("orig_cpu", 0, "thread_info.cpu"), FIELD("dest_cpu", 1, "")) },
	{ "sched", "sched_pi_setprio", 1, 0, 0, FIELDS(
		FIELD("comm", 0, "comm"), FIELD("tid", 0, "pid"), PRIORITY("oldprio", 0),
		COMPUTED("newprio", 1, finish_new_priority, TYPE_I32)) },
	{ "sched", "sched_process_fork", 3, 1, 1, FIELDS(
		FIELD("parent_comm", 0, "comm"), FIELD("parent_tid", 0, "pid"),
		FIELD("parent_pid", 0, "tgid"), COMPUTED("parent_ns_inum", 0, task_finish_pid_ns, TYPE_U32),
		FIELD("child_comm", 1, "comm"), FIELD("child_tid", 1, "pid"),
		COMPUTED("vtids", 1, task_finish_all_ids, TYPE_IDS),
		FIELD("child_pid", 1, "tgid"), COMPUTED("child_ns_inum", 1, task_finish_pid_ns, TYPE_U32)) },
	{ "sched", "sched_process_exec", 1, 1, 1, FIELDS(
		FIELD("filename", 2, "filename"), FIELD("tid", 0, "pid"), FIELD("old_tid", 1, "")) },
	{ "sched", "sched_process_exit", 1, 1, 1, FIELDS(TASK_FIELDS("", 0)) },
	{ "sched", "sched_process_free", 1, FLAG_UNKNOWN, 0, FIELDS(TASK_FIELDS("", 0)) },
	{ "irq", "irq_handler_entry", 0, 0, 0, FIELDS(FIELD("irq", 0, ""), FIELD("name", 1, "name")) },
	{ "irq", "irq_handler_exit", 0, 0, 0, FIELDS(FIELD("irq", 0, ""), FIELD("ret", 2, "")) },
	SOFTIRQ("softirq_entry", 1),
	SOFTIRQ("softirq_exit", 1),
	SOFTIRQ("softirq_raise", 0),
	VECTOR("local_timer"),
	VECTOR("reschedule"),
	VECTOR("call_function"),
	VECTOR("call_function_single"),
};
// clang-format on

static bool add_field(const struct running_kernel *kernel, uint32_t tracepoint,
		      const struct raw_field *raw, struct kernel_event *event)
{
	// In BTF, a tracepoint's first parameter is the tracer's own data.
	const struct btf_param *parameter =
		kernel_types_parameter(&kernel->types, tracepoint, raw->argument + 1);
	struct field_fetch field_fetch = { .fetch = { FROM_ARGUMENT, raw->argument,
						      .addend = raw->addend,
						      .finish = raw->finish } };
	scoped(field_destroy) struct field field = { .name = xstrdup(raw->name),
						     .type = raw->type };
	struct member_path found;
	if (!parameter ||
	    !kernel_add_derefs(kernel, parameter->type, raw->path, &field_fetch.fetch, &found) ||
	    (!raw->finish && !kernel_types_describe(&kernel->types, found.type, &field)))
		return false;

	if (field.type.shape == SHAPE_ARRAY) {
		field_fetch.storage = STORE_SIZED_BYTES;
		field_fetch.access = ACCESS_KERNEL;
		field_fetch.render = task_render_all_ids;
	} else if (field.type.shape == SHAPE_STRING &&
		   btf_is_ptr(kernel_types_resolve(&kernel->types, found.type))) {
		field_fetch.storage = STORE_STRING;
		field_fetch.access = ACCESS_KERNEL;
	} else if (field.type.shape == SHAPE_STRING) {
		field_fetch.storage = STORE_FIXED_BYTES;
		field_fetch.size = NAME_SIZE;
	}
	// LTTng declares CPU numbers as signed.
	field.type.is_signed |= strstr(field.name, "_cpu") != NULL;
	kernel_event_add(event, &field, &field_fetch);
	return true;
}

bool raw_event_describe(const struct running_kernel *kernel, struct event_site *site)
{
	const struct raw_event *raw = events;
	while (raw < events + COUNT_OF(events) &&
	       (strcmp(raw->name, site->name) != 0 || strcmp(raw->system, site->system) != 0))
		raw++;
	uint32_t tracepoint =
		raw < events + COUNT_OF(events) ? raw_tracepoint_find(kernel, site->name) : 0;
	if (!tracepoint ||
	    (raw == events && !kernel_types_parameter(&kernel->types, tracepoint, 4)))
		return false;

	scoped(kernel_event_destroy) struct kernel_event event = { 0 };
	for (const struct raw_field *field = raw->fields; field->name; field++)
		if (!add_field(kernel, tracepoint, field, &event))
			return false;
	for (size_t i = 0; i < event.type.field_count; i++)
		kernel_event_add(site->events, &event.type.fields[i], &event.field_fetches[i]);
	// Unlike sched_wakeup, this event always happens in the waker's own context.
	if (strcmp(raw->name, "sched_waking") == 0)
		wake_source_add_field(site->events);
	site->source_data = raw;
	return true;
}
