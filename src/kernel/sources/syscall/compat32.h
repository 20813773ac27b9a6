/*
 * Maps the system calls of 32-bit x86 programs to the 64-bit ones. A 32-bit call may have another
 * name, take its arguments differently, or be an operation of a multiplexer: socketcall or ipc.
 */
#pragma once

#include "bpf/generator.h"
#include "kernel/sources/syscall/syscall_site.h"

/*
 * Where a 32-bit call has one argument of the 64-bit call. The 32-bit call's own arguments are
 * numbered from 1.
 */
struct compat_argument {
	/*
	 * The number of the argument that has the value or its lower half; 0 if the call lacks the
	 * value.
	 */
	uint8_t low;
	uint8_t high;	   /* the number of the argument with a 64-bit value's upper half, or 0 */
	bool is_in_pages;  /* the value counts pages of 4096 bytes */
	bool is_in_memory; /* the value is at `offset` bytes from the address in argument `low` */
	uint8_t offset;
};

/*
 * How a 32-bit call's arguments relate to the 64-bit call's: they are the same, they are as
 * `arguments` lists them, or they do not correspond.
 */
enum compat_layout { LAYOUT_SAME, LAYOUT_LISTED, LAYOUT_UNRELATED };

/* A 32-bit call that differs from its 64-bit counterpart, which is called `native_name`. */
struct compat_form {
	const char *name;
	const char *native_name;
	enum compat_layout layout;
	/* With LAYOUT_LISTED, where each of the 64-bit call's arguments is. */
	struct compat_argument arguments[SYSCALL_ARGUMENTS];
};

/*
 * Returns how the 32-bit call `name` differs from its 64-bit counterpart. Returns NULL if the call
 * is like the 64-bit call of the same name, or has no counterpart.
 */
const struct compat_form *compat_form_find(const char *name);
struct fetch compat_argument_fetch(struct compat_argument argument);

/*
 * Returns the name of the call that a multiplexer's operation stands for, or NULL if `number` is no
 * operation. Each operation has an event site, with a number from SYSCALL_FIRST_MULTIPLEXED up.
 */
const char *multiplexed_name(uint32_t number);
/* Returns "socketcall" or "ipc" for an operation's number. */
const char *multiplexer_of(uint32_t number);

/*
 * If R0 holds the call number of socketcall or ipc, replaces it with weft's number for the
 * operation being called, provided that `operations` has that operation's bit. Bit n stands for the
 * number SYSCALL_FIRST_MULTIPLEXED + n. The frame slot FRAME_PT_REGS must point to the call's
 * registers.
 */
void emit_demultiplex(struct generator *gen, uint64_t operations);
/*
 * Decodes the arguments of operation `number` into the struct syscall_state whose address is in the
 * frame slot FRAME_STATE. If they cannot be read, it sets the state's `arguments_are_unread`.
 */
void emit_multiplexed_arguments(struct generator *gen, uint32_t number);
