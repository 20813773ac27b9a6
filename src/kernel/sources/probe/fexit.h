/*
 * Follows the returns of the kernel's functions with fexit programs. A kretprobe has a small pool
 * for the calls in progress, and misses the returns of the rest. An fexit program keeps its state
 * on the thread's stack, so any number of threads can be blocked in the function.
 *
 * A call's entry is still a kprobe, which has all the registers.
 */
#pragma once

#include "bpf/generator.h"
#include "kernel/attach/running_kernel.h"
#include "probe/probe_site.h"

/* A kernel function, as an fexit program is attached to it. */
struct fexit_target {
	/* A descriptor for the BTF of the function's module, or -1 if it is in no module. */
	int module_btf_fd;
	uint32_t btf_id;
	unsigned argument_count;
};

/*
 * Returns whether fexit could deadlock with these probes, in which case none of them may use it.
 * The kernel never nests the programs of two kprobes, but it does nest one with an fexit program.
 * If the probes include the functions that lock the call table, the inner program could wait for a
 * lock that the outer one holds.
 */
bool fexit_could_deadlock(const struct event_site *sites, size_t count);

/* Returns whether the kernel calls the function in the course of running a probe's program. */
bool function_serves_tracing(const char *name);

/*
 * Describes the probe's function in `ret`, or returns false if fexit cannot follow it safely. The
 * caller closes `ret->module_btf_fd`.
 */
bool fexit_target_find(const struct running_kernel *kernel, const struct probe *probe,
		       struct fexit_target *ret);

/* Emits code that sets R0 to the stack pointer that the function's first instruction had. */
void fexit_emit_entry_sp(struct generator *gen, const struct fexit_target *target,
			 uint64_t function);

/*
 * Emits code that stores the function's result in the frame slot `frame_word`. The code then sets
 * BASE as if it pointed to a kretprobe's struct pt_regs with that slot as its result register, so
 * that the same fetches work for both. No other register can be read there.
 */
void fexit_emit_result(struct generator *gen, int frame_word);

/*
 * Finishes, loads and attaches the program. Returns the descriptor that keeps it attached, or -1 if
 * the kernel refuses.
 */
int fexit_attach(struct generator *gen, const struct fexit_target *target);
