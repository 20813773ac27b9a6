/*
 * Unwinds a user stack: turns the registers and a copy of the top of the stack, as an event
 * captured them, into return addresses. The copy may hold anything. Unwinding stops at the first
 * frame that cannot be shown to be real, and the result then ends with the marker STACK_INCOMPLETE.
 */
#pragma once

#include "binary/unwind_rules.h"
#include "runtime/event/stack.h"

/* A return address that a uretprobe has replaced on the stack with the kernel's trampoline. */
struct replaced_return {
	uint64_t sp;	  /* the stack pointer at the probed function's entry */
	uint64_t address; /* the original return address */
};

/*
 * What an event captured of its thread's stack. `copy`, `links` and `replaced` need not be aligned.
 */
struct captured_stack {
	uint64_t ip;
	bool is_return_address; /* `ip` follows a call, and is not an interrupted instruction */
	uint64_t registers[COLUMN_COUNT]; /* the registers' values, by DWARF number */
	uint64_t known;			  /* a bit for each of `registers` whose value is known */
	const char *copy;		  /* the stack's bytes, from the stack pointer upwards */
	size_t copy_size;
	/*
	 * The frame pointers were followed when the stack was captured, and `links` has the chain.
	 */
	bool by_frame_pointers;
	const char *links; /* an array of struct frame_link, innermost first */
	size_t link_count;
	const char *replaced; /* an array of struct replaced_return */
	size_t replaced_count;
};

/* The code that an address in the traced process belongs to. */
struct code_location {
	struct elf_object *object; /* NULL if the code's file is not available */
	uint64_t address;	   /* the corresponding address in `object` */
	bool is_generated;	   /* the code was generated at run time, and never had a file */
	/*
	 * The rule for unwinding the address's frame, if the struct code_finder kept it from an
	 * earlier call of `accept`; otherwise NULL. The unwinder does not call `accept` again for
	 * such an address.
	 */
	const struct frame_rule *cached_rule;
};

/* The callbacks through which the unwinder learns what the traced process had mapped. */
struct code_finder {
	/* Looks up `address`. Returns false if the process had no code there. */
	bool (*find)(struct code_finder *finder, uint64_t address, bool is_return_address,
		     struct code_location *ret);
	/*
	 * Reports that the address last passed to `find` is a real frame, which `rule` unwinds. The
	 * finder may keep the rule, and return it later as `cached_rule`.
	 */
	void (*accept)(struct code_finder *finder, const struct frame_rule *rule);
};

/*
 * Unwinds `captured` into `ret`, innermost frame first. It overwrites the registers in `captured`.
 */
void unwind(struct captured_stack *captured, struct code_finder *finder, struct stack *ret);
