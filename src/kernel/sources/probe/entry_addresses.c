#include "kernel/sources/probe/entry_addresses.h"

#include "base/memory.h"
#include "kernel/attach/registers.h"

/* Puts the function's address in R0. `finish_args[0]` says whether it is in the kernel. */
static void finish_function(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	struct assembly *code = &gen->code;
	bool is_kernels = fetch->finish_args[0];
	asm_load(code, 8, R0, BASE, REGISTER_IP);
	frame_load(code, R1, FRAME_COOKIE);
	asm_op(code, is_kernels ? BPF_RSH : BPF_ARSH, R1, COOKIE_FUNCTION_SHIFT);
	if (is_kernels)
		asm_op(code, BPF_AND, R0, ~(uint64_t)UINT32_MAX);
	asm_op(code, BPF_ADD, R0, R1);
}

/* Follows a chain of pointers from TASK, and puts the last in R0. */
static void emit_pointers(struct generator *gen, const int32_t *offsets, size_t count)
{
	asm_move(&gen->code, R0, TASK);
	for (size_t i = 0; i < count; i++)
		emit_deref(gen, (struct deref){ offsets[i], 8, ACCESS_KERNEL }, 0);
}

/*
 * If the return address in R0 is the trampoline by which the kernel follows returns, this puts the
 * real one there. That happens after a tail call from a function whose return is followed, and if
 * the function has several probes. The task has a list of the replaced addresses, newest first.
 */
static void emit_undo_rethooks(struct generator *gen)
{
	enum { NODE = FRAME_SPILL, STEPS_LEFT = FRAME_SPILL + 8, STEPS_MAX = 8 };
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	if (!offsets->rethook_trampoline || offsets->task_rethooks < 0 ||
	    offsets->rethook_next < 0 || offsets->rethook_original < 0)
		return;
	label next = asm_label(code), after = asm_label(code);
	asm_if(code, R0, BPF_JNE, offsets->rethook_trampoline, after);
	asm_move(code, R1, STEPS_MAX);
	frame_store(code, STEPS_LEFT, R1);
	asm_address(code, R0, TASK, offsets->task_rethooks);
	frame_store(code, NODE, R0);

	asm_place(code, next);
	frame_load(code, R0, NODE);
	emit_deref(gen, (struct deref){ 0, 8, ACCESS_KERNEL }, 0);
	frame_store(code, NODE, R0);
	emit_deref(gen,
		   (struct deref){ offsets->rethook_original - offsets->rethook_next, 8,
				   ACCESS_KERNEL },
		   0);
	asm_if(code, R0, BPF_JNE, offsets->rethook_trampoline, after);
	frame_load(code, R1, STEPS_LEFT);
	asm_op(code, BPF_SUB, R1, 1);
	frame_store(code, STEPS_LEFT, R1);
	asm_if(code, R1, BPF_JNE, 0, next);
	asm_place(code, after);
}

/* Puts the return address in R0. `finish_args[0]` says whether the function is in the kernel. */
static void finish_caller(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	bool is_kernels = fetch->finish_args[0];
#ifdef __x86_64__
	asm_load(code, 8, R0, BASE, REGISTER_SP);
	emit_deref(gen, (struct deref){ 0, 8, is_kernels ? ACCESS_KERNEL : ACCESS_USER }, 0);
#else
	asm_load(code, 8, R0, BASE, REGISTER_LINK);
#endif
	if (is_kernels)
		emit_undo_rethooks(gen);
	if (is_kernels || offsets->return_original < 0 || offsets->area_address < 0)
		return;

	// After a tail call from a function that has a uretprobe, the return address is the
	// kernel's trampoline, which begins a page. The real one is then first in the task's list.
	label is_unchanged = asm_label(code), after = asm_label(code);
	asm_if(code, R0, BPF_JSET, 0xfff, after);
	frame_store(code, FRAME_SPILL, R0);
	emit_pointers(gen,
		      (int32_t[]){ offsets->task_mm, offsets->mm_trampoline_area,
				   offsets->area_address },
		      3);
	frame_load(code, R1, FRAME_SPILL);
	asm_if(code, R0, BPF_JNE, R1, is_unchanged);
	emit_pointers(gen,
		      (int32_t[]){ offsets->task_probes, offsets->probes_returns,
				   offsets->return_original },
		      3);
	asm_goto(code, after);
	asm_place(code, is_unchanged);
	asm_move(code, R0, R1);
	asm_place(code, after);
}

struct entry_addresses probe_entry_addresses(const struct probe *probe)
{
	return (struct entry_addresses){
		.function = { .finish = finish_function, .finish_args = { !probe->object } },
		.caller = { .finish = finish_caller, .finish_args = { !probe->object } },
	};
}
