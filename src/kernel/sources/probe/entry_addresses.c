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
