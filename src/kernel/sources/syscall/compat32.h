/*
 * How a 32-bit x86 program's system calls correspond to the 64-bit ones: under other names, with
 * other arguments, or as operations of the multiplexers socketcall and ipc.
 */
#pragma once

#include "bpf/generator.h"
#include "kernel/sources/syscall/syscall_site.h"

/* Where a 32-bit call has one of the 64-bit call's arguments. Its own are numbered from 1. */
struct compat_argument {
	uint8_t low;  /* 0 if it has no such argument */
	uint8_t high; /* the upper half of a 64-bit number, or 0 */
	bool is_in_pages;
	bool is_in_memory; /* at this offset from the address in low */
	uint8_t offset;
};

enum compat_layout { LAYOUT_SAME, LAYOUT_LISTED, LAYOUT_UNRELATED };

struct compat_form {
	const char *name;
	const char *native_name;
	enum compat_layout layout;
	struct compat_argument arguments[SYSCALL_ARGUMENTS]; /* with LAYOUT_LISTED */
};

/* Returns NULL if the call is like the 64-bit one of its name, or has no counterpart. */
const struct compat_form *compat_form_find(const char *name);
struct fetch compat_argument_fetch(struct compat_argument argument);

/*
 * Each operation of a multiplexer is a point of its own, with a number from
 * SYSCALL_FIRST_MULTIPLEXED. This returns the call that it stands for, or NULL for other numbers.
 */
const char *multiplexed_name(uint32_t number);
/* Returns "socketcall" or "ipc". */
const char *multiplexer_of(uint32_t number);

/*
 * Turns a multiplexer's number in R0 into its operation's, if the set has a bit for that, counted
 * from SYSCALL_FIRST_MULTIPLEXED. FRAME_PT_REGS has the registers.
 */
void emit_demultiplex(struct generator *gen, uint64_t operations);
/* Fetches an operation's arguments into the call's state, or notes there that they are unread. */
void emit_multiplexed_arguments(struct generator *gen, uint32_t number);
