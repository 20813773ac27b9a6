/*
 * Emits the blocks of code that handle one system call, at its entry or at its exit. Calls whose
 * blocks come out the same share them. A block starts with the registers TASK and AREA set (see
 * bpf/generator.h). The frame has the entry's type id in FRAME_TYPE, the call's syscall_row() in
 * FRAME_INDEX, its registers' address in FRAME_PT_REGS and, at the exit, its result in
 * FRAME_RETURN.
 *
 * A string may not be paged in at the entry, but it is by the exit, once the kernel has read it. So
 * such an entry is written with RECORD_HAS_LATE_FIELDS, and the exit reads and filters it again and
 * sends the late fields.
 */
#pragma once

#include "bpf/blocks.h"
#include "bpf/filter.h"
#include "kernel/attach/hooks.h"
#include "kernel/sources/syscall/call_in_progress.h"

/* A system call, with what the rules need done for it. */
struct traced_call {
	const struct event_site *site;
	/*
	 * The entry's type id. The next two ids are the exit's, and that of the complete event,
	 * which is an exit that also has the entry's fields.
	 */
	uint16_t type;
	struct pair_filters filters;
	/* The filter for an exit whose entry was not seen. */
	struct filter_program exit_without_entry;
	/* A field of the entry may be unreadable, and is then read again at the exit. */
	bool may_reread;
	bool saves_fields; /* the entry saves its fields, as saved_fields.h describes */
	bool has_state;	   /* the entry fills in the thread's struct syscall_state */
};

/* The program that is being generated: the one for all entries, for all exits, or for execs. */
struct syscall_builder {
	struct generator gen;
	struct hooks *hooks;
	int storage_fd; /* the task storage that holds each thread's struct syscall_state */
	/*
	 * The hash map for saved fields that do not fit in a struct syscall_state, or -1 if no call
	 * saves fields.
	 */
	int overflow_fd;
	const struct traced_call *call; /* the call whose blocks are being emitted */
	struct blocks blocks;
	struct blocks writers; /* numbers the blocks that `choose_writer` can jump to */
	/*
	 * The blocks that the current block can jump to:
	 *
	 *  - `send` adds the contexts to the staged record, and copies it to the ring.
	 *  - `send_entry` does that for an entry that may get late fields.
	 *  - `write` records the current call's entry or exit, and `write_pair` its complete event.
	 *  - `choose_writer` jumps to the current call's own `write`, which it finds by the call's
	 *    row. Code that several calls share ends there.
	 */
	label send, send_entry, write, write_pair, choose_writer;
};

static inline bool is_multiplexed(const struct traced_call *call)
{
	return call->site->flags & SYSCALL_IS_MULTIPLEXED;
}

/* The block number of a call that needs no code. */
enum { BLOCK_NONE = 0 };

/* Emits the blocks `send` and `send_entry`. Call this before add_call_blocks(). */
void add_shared_blocks(struct syscall_builder *builder);
/*
 * Emits the blocks of `builder->call`, and returns the number of the block to start at, or
 * BLOCK_NONE. If that block jumps to `choose_writer`, this sets `ret_writer` to the number of the
 * call's block among `writers`.
 */
uint16_t add_call_blocks(struct syscall_builder *builder, uint8_t *ret_writer);

/*
 * Puts in R0 the address of the struct syscall_state of the task in TASK, or 0 if it has none.
 * `flags` is for bpf_task_storage_get().
 */
void emit_find_state(struct syscall_builder *builder, int flags);
/*
 * Points BASE to the struct syscall_state whose address is in FRAME_STATE, and makes the fetches
 * that are emitted next take the call's arguments from there.
 */
void use_saved_arguments(struct syscall_builder *builder);
/*
 * Emits the code by which an exit reads again the entry's fields that were unreadable. The code
 * repeats each filter that lacked a field, and then sends the late fields or counts the event. Call
 * use_saved_arguments() first.
 */
void emit_reread_entry(struct syscall_builder *builder);
