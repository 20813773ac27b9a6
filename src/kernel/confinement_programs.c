#include "kernel/confinement_programs.h"

#include "base/memory.h"
#include "bpf/loader.h"
#include "kernel/attach/task_fetch.h"

/* The kernel's PF_EXITING. */
enum { TASK_IS_EXITING = 4 };

static void emit_note_gap(struct generator *gen, enum probe_gap gap)
{
	asm_map_value(&gen->code, R1, gen->config->memory->globals_fd,
		      offsetof(struct globals, probe_gaps));
	asm_move(&gen->code, R2, gap);
	asm_atomic(&gen->code, BPF_OR, R1, 0, R2);
}

/* Asks the recorder to look for tasks that need uprobes, and exits. */
static void emit_request(struct generator *gen)
{
	struct assembly *code = &gen->code;
	const struct kernel_memory *memory = gen->config->memory;
	asm_map_value(code, R2, memory->globals_fd, offsetof(struct globals, probe_requests));
	asm_move(code, R3, 1);
	asm_atomic(code, BPF_ADD, R2, 0, R3);
	asm_map(code, R1, memory->ringbuf_fd);
	asm_move(code, R4, BPF_RB_FORCE_WAKEUP);
	asm_call(code, BPF_FUNC_ringbuf_output);
	asm_goto(code, gen->done);
}

/* Reports the task in TASK, and exits, unless it has the uprobe events. */
static void emit_require_events(const struct hooks *hooks, struct generator *gen)
{
	label has_events = asm_label(&gen->code);
	uprobe_events_emit_test(&hooks->uprobes, gen, has_events);
	emit_note_gap(gen, GAP_NOT_INHERITED);
	emit_request(gen);
	asm_place(&gen->code, has_events);
}

static void emit_is_exiting(struct generator *gen)
{
	asm_load(&gen->code, 4, R0, TASK, gen->config->offsets->task_flags);
	asm_op(&gen->code, BPF_AND, R0, TASK_IS_EXITING);
}

/*
 * When the kernel frees the last event that serves a live address space, it calls uprobe_apply() to
 * take the uprobes out. An exiting task does so only if it had another task's events. Returns false
 * if that function cannot be probed.
 */
static bool watch_removals(struct hooks *hooks)
{
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &hooks->config);
	scope_emit_current_test(&hooks->scope, &gen);
	emit_is_exiting(&gen);
	asm_if(&gen.code, R0, BPF_JEQ, 0, gen.done);
	emit_note_gap(&gen, GAP_NOT_ANCHORED);
	scoped_fd int program_fd = -1;
	error_destroy(program_load(&gen, PROGRAM_PROBE, 0, &program_fd));
	return program_fd >= 0 && links_add_kprobe(&hooks->links, program_fd, "uprobe_apply");
}

static struct error *watch_new_tasks(struct hooks *hooks)
{
	const struct kernel_offsets *offsets = hooks->config.offsets;
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &hooks->config);
	scope_emit_current_test(&hooks->scope, &gen);
	emit_argument(&gen, TASK, 0);
	if (hooks->uprobes.is_open) {
		emit_require_events(hooks, &gen);
	} else {
		asm_load(&gen.code, 4, R0, TASK, offsets->task_pid);
		asm_load(&gen.code, 4, R1, TASK, offsets->task_tgid);
		asm_if(&gen.code, R0, BPF_JNE, R1, gen.done);
		emit_note_gap(&gen, GAP_NOT_INHERITABLE);
		emit_request(&gen);
	}
	if (hooks->uprobes.need_anchors) {
		if (!watch_removals(hooks))
			emit_note_gap(&gen, GAP_NOT_ANCHORED);
		emit_request(&gen);
	}
	return hooks_add_raw_tracepoint(hooks, &gen, "task_newtask",
					(struct hook){ .title = "new tasks",
						       .records_nothing = true });
}

/* The kernel takes away a task's perf events when an exec gives it privileges. */
static struct error *watch_execs(struct hooks *hooks)
{
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &hooks->config);
	scope_emit_current_test(&hooks->scope, &gen);
	emit_require_events(hooks, &gen);
	return hooks_add_raw_tracepoint(hooks, &gen, "sched_process_exec",
					(struct hook){ .title = "new programs",
						       .records_nothing = true });
}

struct error *confinement_programs_attach(struct hooks *hooks)
{
	struct error *err = watch_new_tasks(hooks);
	if (!err && hooks->uprobes.is_open)
		err = watch_execs(hooks);
	return err ? err : hooks_attach(hooks);
}

struct error *confinement_iterator_load(const struct hooks *hooks, int *ret)
{
#define LISTED(member)                                                \
	(FRAME_FILTER_REGISTERS - (int)sizeof(struct listed_thread) + \
	 (int)offsetof(struct listed_thread, member))
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &hooks->config);
	struct assembly *code = &gen.code;
	label inside = asm_label(code), tested = asm_label(code);
	emit_iterated_task(&gen);
	emit_is_exiting(&gen);
	asm_if(code, R0, BPF_JNE, 0, gen.done);
	asm_move(code, R0, TASK);
	scope_emit_task_test(&hooks->scope, &gen, inside);
	asm_goto(code, gen.done);

	asm_place(code, inside);
	frame_store(code, LISTED(task), TASK);
	asm_call(code, BPF_FUNC_get_current_task_btf);
	emit_load_member(&gen, task_thread_pid, 8);
	emit_load_member(&gen, pid_level, 4);
	asm_move(code, R1, R0);
	asm_move(code, R0, TASK);
	emit_upid_at(&gen);
	emit_upid_number(&gen);
	asm_if(code, R0, BPF_JEQ, 0, gen.done);
	asm_store(code, 4, FRAME, LISTED(tid), R0);
	asm_store(code, 4, FRAME, LISTED(has_events), 1);
	uprobe_events_emit_test(&hooks->uprobes, &gen, tested);
	asm_store(code, 4, FRAME, LISTED(has_events), 0);
	asm_place(code, tested);
	asm_address(code, R2, FRAME, LISTED(task));
	asm_move(code, R3, sizeof(struct listed_thread));
	emit_iterator_output(&gen);
	return iterator_load(hooks->kernel, &gen, ret);
}
