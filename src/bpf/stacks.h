/*
 * Emits the code that appends stacks to a staged record. The kernel walks its own stack. For the
 * user stack the record gets registers and a copy of memory, which the recorder unwinds.
 */
#pragma once

#include "bpf/generator.h"

/* The number of words in the part of struct pt_regs that holds the user's registers. */
#ifdef __x86_64__
enum { SAVED_REGISTERS = 21 };
#else
enum { SAVED_REGISTERS = 34 };
#endif

/*
 * The `flags` of struct kernel_stacks: the kernel stack may be incomplete; the record has a user
 * stack; the user stack was walked by frame pointers.
 */
enum { STACKS_KERNEL_TRUNCATED = 1, STACKS_HAVE_USER = 2, STACKS_BY_FRAME_POINTERS = 4 };

/*
 * The header of a record's stacks, which comes after the fields. The record's last word holds the
 * header's offset, or 0 if there are no stacks. Four parts follow the header, in the order of their
 * sizes, which are in bytes.
 */
struct kernel_stacks {
	uint32_t kernel_size; /* the addresses of the kernel stack */
	/*
	 * The return addresses that uretprobes have replaced, as pairs of a stack pointer and the
	 * original address.
	 */
	uint32_t replaced_size;
	uint32_t links_size; /* the chain of frame pointers, as struct frame_link */
	uint32_t copy_size;  /* a copy of the user stack, from the stack pointer up */
	uint32_t flags;
	uint32_t pid;			     /* the process id in the initial namespace */
	uint64_t registers[SAVED_REGISTERS]; /* the user's struct pt_regs */
};

/* Returns the most bytes that stacks with these options can add to a record. */
size_t stacks_size_max(struct stack_options options);

/*
 * Appends the stacks to the staged record at RECORD. FRAME_SIZE must hold the record's size, as a
 * multiple of 8, and is increased. Overwrites FRAME_SPILL.
 */
void emit_stacks(struct generator *gen, struct stack_options options);
