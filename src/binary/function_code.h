/* Reads a function's machine code, to probe it without harm. */
#pragma once

#include "binary/elf_object.h"

struct code_reader;

struct code_reader *code_reader_create(const struct object *object);
void code_reader_destroy(struct code_reader *reader);

/* Why no probe can be placed at an address, or NULL. is_trusted: an instruction is known to begin
 * there. */
const char *code_check_probe_address(struct code_reader *reader, uint64_t address, bool is_trusted);

/*
 * If the instruction at an address cannot be probed, returns the first one after it that can be and
 * that runs just as often. Otherwise, or if there is none, returns the address itself.
 */
uint64_t code_next_safe_address(struct code_reader *reader, uint64_t address);

bool code_is_call(struct code_reader *reader, uint64_t address);

/* Returns where the instruction at an address always jumps to, or 0. */
uint64_t code_jump_target(struct code_reader *reader, uint64_t address);

/* Returns the first address from this one that is not padding. */
uint64_t code_skip_padding(struct code_reader *reader, uint64_t address);

/* Where a probe sees each call once. Go runs a function's first instructions again if its stack
 * must grow. */
uint64_t code_entry_probe_address(struct code_reader *reader, uint64_t function);

/* Whether this is the C library, and its function of that name calls nothing of its caller's. */
bool code_is_harmless(const struct code_reader *reader, const char *name);

/* The jumps by which a loop comes back to a function's entry, which are no calls. */
struct back_edges {
	struct back_edge {
		uint64_t address;
		uint32_t condition; /* as instruction.h has it */
	} * items;
	size_t count;
};

/* The caller frees the items. */
void code_find_back_edges(struct code_reader *reader, uint64_t function, uint64_t probe_address,
			  struct back_edges *ret);

struct exit_point {
	uint64_t address;
	bool is_jump; /* to code that is not known, so that the result is not either */
};

/*
 * The kernel's return probes replace the return address. That is safe only if nothing will look at
 * it: no unwinder, no garbage collector, no switch of stacks, nor the function itself. Where that
 * cannot be shown from the code, the instructions that return are probed instead.
 */
struct exit_points {
	bool may_replace;
	struct exit_point *items;
	size_t count;
};

/* Whether the function's code allows the kernel to replace its return address. */
bool code_allows_replacing(struct code_reader *reader, uint64_t function);

/* Finds the instructions that return, or says why they cannot be probed. The caller frees them. */
const char *code_find_exit_points(struct code_reader *reader, uint64_t function,
				  struct exit_points *ret);
