/*
 * What a thread keeps from a system call's entry to its exit. The state is in an eBPF map with a
 * value for each task, and a program keeps its address in the frame slot FRAME_STATE.
 */
#pragma once

#include "bpf/generator.h"
#include "kernel/sources/syscall/syscall_site.h"

enum { SAVED_INLINE_SIZE = 512 };

struct syscall_state {
	uint64_t row;	    /* the call's syscall_row() plus 1, or 0 between calls */
	uint64_t flags;	    /* STATE_* flags */
	uint64_t time;	    /* when the call began, if the exit needs that */
	uint64_t record_id; /* the id of the entry's record; valid with STATE_ENTRY_PENDING */
	/* The size in bytes of the caller's buffer for a returned socket address. */
	uint64_t address_capacity;
	uint64_t arguments[SYSCALL_ARGUMENTS];
	/*
	 * Not 0 if the call came through socketcall or ipc, and its arguments could not be read
	 * from the caller's memory.
	 */
	uint64_t arguments_are_unread;

	/*
	 * The remaining members hold the copies of the entry's fields that saved_fields.h makes,
	 * and are allocated only if some call saves fields. `saved_unread_bits` has a bit for each
	 * field that could not be read at the entry.
	 */
	uint64_t saved_unread_bits;
	/*
	 * Where the copies are: in `saved` or, if they are too large, in a row of the overflow
	 * table. 0 if that table was full.
	 */
	uint64_t saved_address;
	uint64_t overflow_key; /* the key of the call's overflow row, or 0 if it has none */
	char saved[SAVED_INLINE_SIZE];
};

#define STATE(member) offsetof(struct syscall_state, member)

enum {
	STATE_RECORDS_EXIT = 1, /* the entry has decided that the exit is to be recorded */
	/*
	 * The entry had an unreadable field, so the exit must read it again, and then send the late
	 * fields or count the entry.
	 */
	STATE_ENTRY_PENDING = 2,
	STATE_EXIT_UNSURE = 4,	/* the filter `exit_at_entry` met a field that it could not read */
	STATE_ENTRY_UNSURE = 8, /* the filter `entry` met a field that it could not read */
	/* An exec gave the new program another path than the caller passed. */
	STATE_PATH_REPLACED = 16,
	/* An exec gave the new program other arguments than the caller passed. */
	STATE_ARGUMENTS_REPLACED = 32,
};

/* Applies `op`, which is BPF_OR or BPF_AND, with `flags` to the state's flags. Preserves R0. */
static inline void emit_change_state_flags(struct assembly *code, int op, int flags)
{
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 8, R2, R1, STATE(flags));
	asm_op(code, op, R2, flags);
	asm_store(code, 8, R1, STATE(flags), R2);
}

/* Jumps to `target` unless the state has `flag`. Preserves R0. */
static inline void emit_unless_state_flag(struct assembly *code, int flag, label target)
{
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 8, R1, R1, STATE(flags));
	asm_op(code, BPF_AND, R1, flag);
	asm_if(code, R1, BPF_JEQ, 0, target);
}
