/*
 * Turns registers and a copy of the top of a stack into return addresses. The copy may hold
 * anything. Where a frame cannot be shown to be real, the stack ends with the mark.
 */
#pragma once

#include "binary/unwind_rules.h"
#include "runtime/event/stack.h"

/* A return address that a return probe has replaced. */
struct replaced_return {
	uint64_t sp; /* at the function's entry */
	uint64_t address;
};

/* The three lists need not be aligned. */
struct captured_stack {
	uint64_t ip;
	bool is_return_address;
	uint64_t registers[FRAME_COLUMNS];
	uint64_t known;	  /* a bit for each of those */
	const char *copy; /* from the stack pointer up */
	size_t copy_size;
	bool is_linked;
	const char *links; /* of struct frame_link, from the frame pointer on */
	size_t link_count;
	const char *replaced;
	size_t replaced_count;
};

struct code_place {
	struct object *object;		   /* or NULL */
	uint64_t address;		   /* in it */
	bool is_generated;		   /* at run time, so that it never had one */
	const struct frame_rule *accepted; /* if the finder remembers it, and then not again */
};

struct code_finder {
	/* False if the process had no code there. */
	bool (*find)(struct code_finder *finder, uint64_t address, bool is_return_address,
		     struct code_place *ret);
	/* The address that was last found is a frame's. */
	void (*accept)(struct code_finder *finder, const struct frame_rule *rule);
};

/* It changes the registers. */
void unwind(struct captured_stack *captured, struct code_finder *finder, struct stack *ret);
