/* Emits the code that adds stacks to a staged record. The user's is unwound by the recorder. */
#pragma once

#include "bpf/generator.h"

#ifdef __x86_64__
enum { SAVED_REGISTERS = 21 };
#else
enum { SAVED_REGISTERS = 34 };
#endif

enum { STACKS_KERNEL_TRUNCATED = 1, STACKS_OF_USER = 2, STACKS_LINKED = 4 };

/*
 * It comes after a record's fields, and the record's last word is its offset, or 0 for none. The
 * parts whose sizes it has follow it, in that order.
 */
struct kernel_stacks {
	uint32_t kernel_size;
	uint32_t replaced_size; /* pairs of words: the stack pointer and the address, of probed
				   returns */
	uint32_t links_size;	/* of struct frame_link */
	uint32_t copy_size;
	uint32_t flags;
	uint32_t pid;			     /* in the initial namespace */
	uint64_t registers[SAVED_REGISTERS]; /* the user's struct pt_regs */
};

/* What they can add to a record. */
size_t stacks_size_max(struct stack_options options);

/* RECORD is the staged one, and FRAME_SIZE its size in whole words, which this raises. */
void emit_stacks(struct generator *gen, struct stack_options options);
