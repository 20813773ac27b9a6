#include "kernel/attach/task_fetch.h"

#include "base/memory.h"
#include "runtime/shm/ring.h"

enum { PID_LEVEL_MAX = 32, UPID_SIZE = 16 };

void emit_upid_at(struct generator *gen)
{
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	label after = asm_label(code);
	frame_store(code, FRAME_TEMP, 0);
	frame_store(code, FRAME_TEMP + 8, 0);
	emit_load_member(gen, task_thread_pid, 8);
	asm_if(code, R0, BPF_JEQ, 0, after);
	asm_load(code, 4, R2, R0, offsets->pid_level);
	asm_if(code, R1, BPF_JGT, R2, after);
	asm_if(code, R1, BPF_JGT, PID_LEVEL_MAX, after);
	asm_op(code, BPF_MUL, R1, offsets->upid_size);
	asm_address(code, R3, R0, offsets->pid_numbers);
	asm_op(code, BPF_ADD, R3, R1);
	asm_address(code, R1, FRAME, FRAME_TEMP);
	asm_move(code, R2, UPID_SIZE);
	emit_read(gen, ACCESS_KERNEL);
	asm_place(code, after);
}

void emit_upid_number(struct generator *gen)
{
	asm_load(&gen->code, 4, R0, FRAME, FRAME_TEMP + gen->config->offsets->upid_nr);
}

void emit_upid_namespace(struct generator *gen)
{
	const struct kernel_offsets *offsets = gen->config->offsets;
	frame_load(&gen->code, R0, FRAME_TEMP + offsets->upid_ns);
	emit_deref(gen, (struct deref){ offsets->pid_ns_inode, 4, ACCESS_KERNEL }, 0);
}

/* Puts in R1 the depth of the PID namespace of the task in R0. Preserves R0. */
static void emit_level(struct generator *gen)
{
	asm_move(&gen->code, R2, R0);
	emit_load_member(gen, task_thread_pid, 8);
	emit_load_member(gen, pid_level, 4);
	asm_move(&gen->code, R1, R0);
	asm_move(&gen->code, R0, R2);
}

/*
 * Replaces the task in R0 with an id in its own namespace: its own or its parent's, and the
 * thread's or the process's. A task that has been reaped has only its ids in the initial namespace
 * left.
 */
static void emit_own_id(struct generator *gen, bool of_parent, bool of_process)
{
	struct assembly *code = &gen->code;
	label nested = asm_label(code), after = asm_label(code);
	emit_level(gen);
	if (of_parent)
		emit_load_member(gen, task_parent, 8);
	if (of_process)
		emit_load_member(gen, task_leader, 8);
	asm_if(code, R1, BPF_JNE, 0, nested);
	emit_load_member(gen, task_pid, 4);
	asm_goto(code, after);
	asm_place(code, nested);
	emit_upid_at(gen);
	emit_upid_number(gen);
	asm_place(code, after);
}

void task_finish_vtid(struct generator *gen, const struct fetch *fetch UNUSED, label failed UNUSED)
{
	emit_own_id(gen, false, false);
}

void task_finish_vpid(struct generator *gen, const struct fetch *fetch UNUSED, label failed UNUSED)
{
	emit_own_id(gen, false, true);
}

void task_finish_vppid(struct generator *gen, const struct fetch *fetch UNUSED, label failed UNUSED)
{
	emit_own_id(gen, true, true);
}

void task_finish_pid_ns(struct generator *gen, const struct fetch *fetch UNUSED,
			label failed UNUSED)
{
	struct assembly *code = &gen->code;
	label initial = asm_label(code), after = asm_label(code);
	emit_level(gen);
	asm_if(code, R1, BPF_JEQ, 0, initial);
	emit_upid_at(gen);
	emit_upid_namespace(gen);
	asm_goto(code, after);
	asm_place(code, initial);
	asm_move(code, R0, INITIAL_PID_NS);
	asm_place(code, after);
}

void task_finish_writer(struct generator *gen, const struct fetch *fetch UNUSED,
			label failed UNUSED)
{
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	label initial = asm_label(code), after = asm_label(code);
	asm_load(code, 8, R0, TASK, offsets->task_thread_pid);
	emit_load_member(gen, pid_level, 4);
	asm_if(code, R0, BPF_JEQ, 0, initial);

	frame_store(code, FRAME_SPILL, R0);
	asm_move(code, R1, R0);
	asm_move(code, R0, TASK);
	emit_upid_at(gen);
	emit_upid_number(gen);
	frame_store(code, FRAME_SPILL + 8, R0);
	emit_upid_namespace(gen);
	asm_op(code, BPF_SUB, R0, WRITER_NS_BASE);
	asm_op(code, BPF_LSH, R0, WRITER_ID_BITS);
	frame_load(code, R1, FRAME_SPILL + 8);
	asm_op(code, BPF_OR, R0, R1);
	asm_op(code, BPF_LSH, R0, WRITER_ID_BITS);
	frame_store(code, FRAME_SPILL + 8, R0);
	asm_load(code, 8, R0, TASK, offsets->task_leader);
	frame_load(code, R1, FRAME_SPILL);
	emit_upid_at(gen);
	emit_upid_number(gen);
	frame_load(code, R1, FRAME_SPILL + 8);
	asm_goto(code, after);

	asm_place(code, initial);
	asm_load(code, 4, R0, TASK, offsets->task_tgid);
	asm_load(code, 4, R1, TASK, offsets->task_pid);
	asm_op(code, BPF_LSH, R1, WRITER_ID_BITS);
	asm_op(code, BPF_OR, R1, writer_make(0, 0, INITIAL_PID_NS));
	asm_place(code, after);
	asm_op(code, BPF_OR, R0, R1);
}

void task_finish_all_ids(struct generator *gen, const struct fetch *fetch UNUSED,
			 label failed UNUSED)
{
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	emit_level(gen);
	asm_op(code, BPF_ADD, R1, 1);
	asm_op(code, BPF_MUL, R1, UPID_SIZE);
	frame_store(code, FRAME_LENGTH, R1);
	emit_load_member(gen, task_thread_pid, 8);
	asm_address(code, R0, R0, offsets->pid_numbers + offsets->upid_nr);
}

void task_render_all_ids(struct text *out, const char *stored, size_t size)
{
	for (size_t at = 0; at + UPID_SIZE <= size; at += UPID_SIZE)
		text_add(out, stored + at, sizeof(int32_t));
}
