/*
 * A map of all the machine code in a file: where its instructions begin, and every way into them
 * that can be found. A patch that hid a way in would crash the program, so the map errs towards
 * finding too many, and marks as doubtful any function whose jumps it cannot follow.
 *
 * The ways in are symbols, branches, return addresses, landing pads, jump tables, and addresses of
 * code that occur in instructions, relocations or data.
 */
#pragma once

#include "binary/elf_object.h"
#include "binary/x86_decode.h"

/* What is known of one byte of code. */
enum code_mark {
	MARK_START = 1,	      /* an instruction begins here */
	MARK_BRANCHED_TO = 2, /* a direct jump or branch leads here */
	MARK_ENTERED = 4,     /* there is some other way in */
	MARK_PADDING = 8,     /* the byte is never executed */
	MARK_PINNED = 16,     /* something depends on the byte's value or address */
	MARK_CLAIMED = 32,    /* a window or an island has the byte */
	MARK_WAY_IN = MARK_BRANCHED_TO | MARK_ENTERED,
};

/* Why a fragment cannot be patched. */
enum doubt {
	DOUBT_NONE,
	DOUBT_EXITS, /* only its exits: an indirect jump may or may not be a tail call */
	DOUBT_JUMPS,
	DOUBT_INSTRUCTION,
};

/*
 * A fragment is a function, or a separate part of one such as its cold code. Fragments do not
 * overlap. Code that no symbol or unwinding entry covers is in no fragment.
 */
struct fragment {
	uint32_t start;
	uint32_t end;
	uint32_t doubt;
};

/* How control can get from an instruction to another place. */
enum transfer_kind {
	TRANSFER_LINK,	 /* it continues at `target` in another fragment, with the same caller */
	TRANSFER_LOOP,	 /* a jump back to the start of its own fragment */
	TRANSFER_RETURN, /* a return instruction */
	TRANSFER_LEAVE,	 /* a jump to unknown code, such as a tail call into another file */
	/* A system call. `target` is its number, or SYSCALL_ANY if that is the function's argument.
	 */
	TRANSFER_SYSCALL,
};

#define SYSCALL_ANY UINT32_MAX

struct transfer {
	uint32_t address;
	uint32_t target;
	uint32_t kind;
};

/* A direct jump or branch. */
struct branch {
	uint32_t target;
	uint32_t source;
};

struct code_map {
	const struct elf_object *object;
	uint32_t low, high; /* the addresses between which all the code lies */
	uint8_t *bytes;	    /* the code, from `low` on */
	uint8_t *marks;	    /* a set of enum code_mark for each of `bytes` */
	struct fragment *fragments;
	size_t fragment_count;
	struct transfer *transfers; /* sorted by address */
	size_t transfer_count;
	struct branch *branches; /* sorted by target */
	size_t branch_count;
};

void code_map_destroy(struct code_map *map);

/* Returns the marks of the byte at `address`, or 0 if that is outside the code. */
static inline unsigned code_marks(const struct code_map *map, uint64_t address)
{
	return address >= map->low && address < map->high ? map->marks[address - map->low] : 0;
}

/* Adds `marks` to the `size` bytes at `address`, as far as they are within the code. */
static inline void code_mark(struct code_map *map, uint64_t address, size_t size, unsigned marks)
{
	for (uint64_t at = address; at - address < size && at >= map->low && at < map->high; at++)
		map->marks[at - map->low] |= marks;
}

/* Decodes the instruction at `address`. Returns false unless one is known to begin there. */
bool code_map_decode(const struct code_map *map, uint32_t address, struct x86_instruction *ret);

/* Returns the one of the sorted `fragments` that has `address`, or NULL. */
const struct fragment *fragments_find(const struct fragment *fragments, size_t count,
				      uint64_t address);

/*
 * Returns the index of the first of `count` items whose leading 32-bit key is at least `key`, or
 * `count`. The items must be sorted by that key.
 */
size_t search_by_address(const void *items, size_t count, size_t item_size, uint64_t key);
/* Compares two such items, for qsort(). */
int compare_by_address(const void *a, const void *b);
