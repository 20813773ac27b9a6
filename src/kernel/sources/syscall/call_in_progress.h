/* What a thread keeps from a system call's entry to its exit. FRAME_STATE has its address. */
#pragma once

#include "bpf/generator.h"
#include "kernel/sources/syscall/syscall_site.h"

enum { SAVED_INLINE_SIZE = 512 };

struct syscall_state {
	uint64_t row; /* in the table, plus 1; or 0 between calls */
	uint64_t flags;
	uint64_t time;
	uint64_t ticket;
	uint64_t address_capacity;
	uint64_t arguments[SYSCALL_ARGUMENTS];
	uint64_t arguments_are_unread; /* of a multiplexed call, which has them in memory */

	/* The rest is for saved_fields.h, and is allocated only if some call keeps fields. */
	uint64_t saved_unread_bits; /* of the fields that could not be read at the entry */
	uint64_t saved_address;	    /* of kept or of the overflow row; 0 if the table was full */
	uint64_t overflow_key;	    /* 0 if the call has no overflow row */
	char saved[SAVED_INLINE_SIZE];
};

#define STATE(member) offsetof(struct syscall_state, member)

enum {
	STATE_RECORDS_EXIT = 1,
	STATE_ENTRY_PENDING = 2,
	/* A filter is unsure if it met a field that it could not read. */
	STATE_EXIT_UNSURE = 4,
	STATE_ENTRY_UNSURE = 8,
	/* An exec gave the new program another path, or other arguments, than the caller passed. */
	STATE_PATH_REPLACED = 16,
	STATE_ARGUMENTS_REPLACED = 32,
};

static inline void emit_change_state_flags(struct assembly *code, int op, int flags)
{
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 8, R2, R1, STATE(flags));
	asm_op(code, op, R2, flags);
	asm_store(code, 8, R1, STATE(flags), R2);
}

static inline void emit_unless_state_flag(struct assembly *code, int flag, label target)
{
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 8, R1, R1, STATE(flags));
	asm_op(code, BPF_AND, R1, flag);
	asm_if(code, R1, BPF_JEQ, 0, target);
}
