/*
 * Emits the code that appends stacks to a staged record, which is one that is being built in the
 * scratch buffer. The kernel walks its own stack. For the user stack the record gets registers and
 * a copy of memory, which the recorder unwinds.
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
 * header's offset, or 0 if there are no stacks. Four parts follow the header. The first four
 * members give their sizes in bytes, in the order in which the parts are stored.
 */
struct kernel_stacks {
	uint32_t kernel_size; /* the size of the kernel stack's addresses */
	/*
	 * The size of the list of return addresses that uretprobes have replaced. Each item is a
	 * stack pointer and the original address.
	 */
	uint32_t replaced_size;
	/* The size of the chain of frame pointers, which is an array of struct frame_link. */
	uint32_t links_size;
	uint32_t copy_size; /* the size of the user stack's copy, from the stack pointer up */
	uint32_t flags;
	uint32_t pid;			     /* the process id in the initial namespace */
	uint64_t registers[SAVED_REGISTERS]; /* the user's struct pt_regs */
};

/* Returns the most bytes that stacks with these options can add to a record. */
size_t stacks_size_max(struct stack_options options);

/*
 * Appends the stacks to the staged record that the register RECORD points to. The frame slot
 * FRAME_SIZE must hold the record's size in bytes, a multiple of 8, and grows by what is appended.
 * Overwrites the slot FRAME_SPILL.
 */
void emit_stacks(struct generator *gen, struct stack_options options);
