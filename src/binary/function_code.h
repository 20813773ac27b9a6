/*
 * Analyses the machine code of an object's functions, to decide where the kernel can place a uprobe
 * without harming the program, and how a function's returns can be traced. Whatever cannot be shown
 * to be safe is treated as unsafe.
 *
 * A uretprobe replaces the function's return address on the stack. That is safe only if nothing
 * looks at that address before the return: no unwinder, no garbage collector, no switch of stacks,
 * and not the function itself. Where the code does not prove this, weft probes each instruction
 * that leaves the function instead.
 */
#pragma once

#include "binary/elf_object.h"

/* Decodes one object's code, and caches what it has learnt about each function. */
struct code_reader;

struct code_reader *code_reader_create(const struct elf_object *object);
void code_reader_destroy(struct code_reader *reader);

/*
 * Returns NULL if a probe can safely be placed at `address`, and otherwise the reason, for the
 * user. Set `is_trusted` for a function's entry or a USDT marker, where an instruction is known to
 * begin; this skips the checks of that.
 */
const char *code_check_probe_address(struct code_reader *reader, uint64_t address, bool is_trusted);

/*
 * If the instruction at `address` cannot be probed, returns the address of the first later one that
 * can be, and that runs exactly as often. Otherwise, or if there is none, returns `address`.
 */
uint64_t code_next_safe_address(struct code_reader *reader, uint64_t address);

/* Returns whether the instruction at `address` is a call. */
bool code_is_call(struct code_reader *reader, uint64_t address);

/*
 * Returns the target of the unconditional, direct jump at `address`, or 0 for any other
 * instruction.
 */
uint64_t code_jump_target(struct code_reader *reader, uint64_t address);

/* Returns the address of the first instruction at or after `address` that is not a no-op. */
uint64_t code_skip_padding(struct code_reader *reader, uint64_t address);

/*
 * Returns where to probe the function that begins at `function`, so as to see each call exactly
 * once. In Go that is after the stack check, which runs again when the stack has to grow. Elsewhere
 * it is the first instruction, unless that is a vector instruction that cannot be probed.
 */
uint64_t code_entry_probe_address(struct code_reader *reader, uint64_t function);

/*
 * Returns whether the object is the C library, and its function `name` is one that is known never
 * to call back into the program or to cancel a thread. A uretprobe on such a function is safe.
 */
bool code_is_self_contained(const struct code_reader *reader, const char *name);

/*
 * The jumps by which a loop inside a function goes back to the function's entry. They hit the
 * entry's probe, but must not be counted as calls.
 */
struct back_edges {
	struct back_edge {
		uint64_t address;
		/*
		 * When the jump is taken, encoded as the `condition` of a `struct
		 * code_instruction`.
		 */
		uint32_t condition;
	} * items;
	size_t count;
};

/*
 * Finds the jumps in `function` that lead back to its entry's probe, which is at `probe_address`.
 * The caller frees `ret->items`.
 */
void code_find_back_edges(struct code_reader *reader, uint64_t function, uint64_t probe_address,
			  struct back_edges *ret);

/* An instruction by which a function is left. */
struct exit_point {
	uint64_t address;
	/* The instruction is a tail call to unknown code, so the function's result is unknown. */
	bool is_jump;
};

/*
 * How a function's returns are traced: by a return probe, which replaces the return address, or
 * else by a probe on each of `items`.
 */
struct exit_points {
	bool uses_return_probe; /* a return probe is used, so `items` is empty */
	struct exit_point *items;
	size_t count;
};

/*
 * Returns whether it is safe to replace the return address of `function`, as a uretprobe does. It
 * is safe only if neither the function nor anything that it calls can look at that address.
 */
bool code_allows_uretprobe(struct code_reader *reader, uint64_t function);

/*
 * Finds the instructions that leave `function`, including those in its cold parts and in the
 * functions that it tail-calls. Returns NULL, or the reason why they cannot all be probed, for the
 * user. The caller frees `ret->items`.
 */
const char *code_find_exit_points(struct code_reader *reader, uint64_t function,
				  struct exit_points *ret);
