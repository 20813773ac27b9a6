/*
 * The source of the state dump: the events that a trace begins with, which describe each thread in
 * scope and each disk as LTTng's do. A task iterator writes the threads' records when the tracer
 * asks for them, and not to the rings.
 */
#include "base/memory.h"
#include "bpf/write_record.h"
#include "kernel/attach/kernel_source.h"
#include "kernel/attach/task_fetch.h"
#include "kernel/sources/block_layer.h"

enum { DUMP_START, DUMP_END, DUMP_STATE, DUMP_PID_NS, DUMP_BLOCK_DEVICE, DUMP_EVENTS };

static const char *const names[DUMP_EVENTS] = { "start", "end", "process_state", "process_pid_ns",
						"block_device" };

static void finish_is_kernel_thread(struct generator *gen, const struct fetch *fetch UNUSED,
				    label failed UNUSED)
{
	enum { KERNEL_THREAD_BIT = 21 };
	asm_op(&gen->code, BPF_RSH, R0, KERNEL_THREAD_BIT);
	asm_op(&gen->code, BPF_AND, R0, 1);
}

static void finish_status(struct generator *gen, const struct fetch *fetch UNUSED,
			  label failed UNUSED)
{
	enum { EXIT_DEAD = 0x10, EXIT_ZOMBIE = 0x20, TASK_NEW = 0x800 };
	enum { WAIT_FORK = 1, WAIT_CPU = 2, ZOMBIE = 4, WAIT = 5, DEAD = 7 };
	struct assembly *code = &gen->code;
	label after = asm_label(code);
	asm_load(code, 4, R1, TASK, gen->config->offsets->task_state);
	asm_load(code, 4, R2, TASK, gen->config->offsets->task_exit_state);
	asm_move(code, R0, ZOMBIE);
	asm_if(code, R2, BPF_JSET, EXIT_ZOMBIE, after);
	asm_move(code, R0, DEAD);
	asm_if(code, R2, BPF_JSET, EXIT_DEAD, after);
	asm_move(code, R0, WAIT_FORK);
	asm_if(code, R1, BPF_JSET, TASK_NEW, after);
	asm_move(code, R0, WAIT_CPU);
	asm_if(code, R1, BPF_JEQ, 0, after);
	asm_move(code, R0, WAIT);
	asm_place(code, after);
}

enum { MODE_UNKNOWN = 5, SUBMODE_NONE = 0 };

static const struct {
	const char *name;
	const char *path; /* the members that lead from the task, or NULL for `constant` */
	void (*finish)(struct generator *gen, const struct fetch *fetch, label failed);
	int event;
	int constant;
	struct field_type type;
} fields[] = {
	{ "tid", "pid", NULL, DUMP_STATE, 0, TYPE_I32 },
	{ "pid", "tgid", NULL, DUMP_STATE, 0, TYPE_I32 },
	{ "ppid", "real_parent->tgid", NULL, DUMP_STATE, 0, TYPE_I32 },
	{ "name", "comm", NULL, DUMP_STATE, 0, TYPE_STRING },
	{ "type", "flags", finish_is_kernel_thread, DUMP_STATE, 0, TYPE_I32 },
	{ "mode", NULL, NULL, DUMP_STATE, MODE_UNKNOWN, TYPE_I32 },
	{ "submode", NULL, NULL, DUMP_STATE, SUBMODE_NONE, TYPE_I32 },
	{ "status", "", finish_status, DUMP_STATE, 0, TYPE_I32 },
	{ "cpu", "thread_info.cpu", NULL, DUMP_STATE, 0, TYPE_U32 },
	{ "file_table_address", "files", NULL, DUMP_STATE, 0, TYPE_POINTER },
	{ "tid", "pid", NULL, DUMP_PID_NS, 0, TYPE_I32 },
	{ "vtid", "", task_finish_vtid, DUMP_PID_NS, 0, TYPE_I32 },
	{ "vpid", "", task_finish_vpid, DUMP_PID_NS, 0, TYPE_I32 },
	{ "vppid", "", task_finish_vppid, DUMP_PID_NS, 0, TYPE_I32 },
	{ "ns_level", "thread_pid->level", NULL, DUMP_PID_NS, 0, TYPE_I32 },
	{ "ns_inum", "", task_finish_pid_ns, DUMP_PID_NS, 0, TYPE_U32 },
};

static struct error *list(struct kernel_catalog *catalog)
{
	for (int event = 0; event < DUMP_EVENTS; event++) {
		scoped_free char *name = xasprintf("lttng_statedump_%s", names[event]);
		scoped_free char *selectors =
			xasprintf("kernel:%s\nkernel:lttng_statedump:%s\n", name, name);
		struct event_site *site = event_sites_add(&catalog->sites, &statedump_source,
							  PHASE_INSTANT, name, selectors);
		site->number = event;
		// An event that has a system is dumped only along with that system's tracepoints.
		site->system = event == DUMP_BLOCK_DEVICE ? xstrdup("block") : NULL;
	}
	return NULL;
}

static void describe(struct kernel_catalog *catalog, struct event_site *site)
{
	const struct running_kernel *kernel = &catalog->kernel;
	if (site->number == DUMP_BLOCK_DEVICE)
		block_describe_device(site->events);
	for (size_t i = 0; i < COUNT_OF(fields); i++) {
		struct field_fetch field_fetch = {
			.fetch = { fields[i].path ? FROM_TASK : FROM_CONSTANT, fields[i].constant,
				   .finish = fields[i].finish },
			.storage = fields[i].type.shape == SHAPE_STRING ? STORE_FIXED_BYTES :
									  STORE_NUMBER,
			.size = NAME_SIZE,
		};
		if (fields[i].event == (int)site->number &&
		    (!fields[i].path || kernel_add_derefs(kernel, kernel->task_type, fields[i].path,
							  &field_fetch.fetch, NULL)))
			kernel_event_add(site->events,
					 &(struct field){ .name = (char *)fields[i].name,
							  .type = fields[i].type },
					 &field_fetch);
	}
}

static struct error *attach(struct hooks *hooks, struct event_site *sites, size_t count)
{
	scoped(generator_destroy) struct generator gen;
	struct assembly *code = &gen.code;
	generator_init(&gen, &hooks->config);
	label inside = asm_label(code);
	emit_iterated_task(&gen);
	asm_move(code, R0, TASK);
	scope_emit_task_test(&hooks->scope, &gen, inside);
	asm_goto(code, gen.done);
	asm_place(code, inside);
	asm_move(code, R0, 0);
	emit_enter_ring(&gen);
	emit_claim_scratch(&gen);

	for (size_t i = 0; i < count; i++) {
		if (!sites[i].is_selected)
			continue;
		uint16_t type = hooks_add_event_type(hooks, sites[i].events);
		if (sites[i].number <= DUMP_END) {
			hooks->statedump_bounds[sites[i].number] = type;
			continue;
		}
		if (sites[i].number == DUMP_BLOCK_DEVICE) {
			hooks->block_device_type = type;
			continue;
		}
		frame_store(code, FRAME_TYPE, type);
		emit_stage_record(&gen, sites[i].events, false);
		emit_contexts(&gen);
		asm_move(code, R2, RECORD);
		frame_load(code, R3, FRAME_SIZE);
		emit_iterator_output(&gen);
	}
	return iterator_load(hooks->kernel, &gen, &hooks->statedump_fd);
}

const struct kernel_source statedump_source = { "kernel:", list, describe, attach, NULL };
