/*
 * Emits the blocks of code that run at one probe: at a function's entry, at its exits, and at the
 * jumps by which a loop returns to the entry. The entry and the exit communicate through the call's
 * row in the call table.
 *
 * Each block needs the registers TASK and AREA to be set, and BASE to point to the probed thread's
 * registers (see bpf/generator.h). The frame slot FRAME_TYPE must hold the type id of the site's
 * first event, and FRAME_COOKIE the attach point's cookie (see entry_addresses.h). A block may fall
 * through at its end or jump to the generator's `done`.
 */
#pragma once

#include "bpf/filter.h"
#include "kernel/attach/call_table.h"
#include "probe/probe_site.h"

/* The probe, its filters and the kind of attach point that the next block is generated for. */
struct probe_block {
	struct generator *gen;
	const struct call_table *calls;
	struct event_site *site;
	const struct probe *probe;
	/*
	 * The rules' filters. A probe that has only one event uses only the filter `entry`, or only
	 * `exit_at_exit` if that event is the function's return.
	 */
	struct pair_filters filters;
	/* The exit runs after the function has returned, and not on a return instruction. */
	bool is_after_return;
	/*
	 * The exit is an fexit program. It has no registers and no cookie, and finds in FRAME_STATE
	 * the stack pointer that the function had at its entry.
	 */
	bool is_fexit;
	/*
	 * For a jump back to the entry, the condition under which it is taken, or
	 * BRANCH_NO_CONDITION if it always is.
	 */
	uint32_t condition;
};

/* Returns whether any rule can record the call's exit, so that its returns must be probed. */
static inline bool probe_needs_exit(const struct probe_block *block)
{
	return block->filters.exit_at_entry.length || block->filters.exit_at_exit.length;
}

/*
 * Emits the block for the probe's own address. It saves the call in the table if the exit is
 * needed, and records the instant or entry event if that passes its filter.
 */
void emit_probe_entry(const struct probe_block *block);
/*
 * Emits the block for a jump back to the function's entry. If the jump is taken, the block leaves a
 * row that tells the entry's block to ignore its next hit.
 */
void emit_probe_back_edge(const struct probe_block *block);
/*
 * Emits the block for a return. It finds the call's row, records the exit, with or without the
 * entry's fields, if the filters accept it, and removes the row. A return without a row makes no
 * event.
 */
void emit_probe_exit(const struct probe_block *block);
