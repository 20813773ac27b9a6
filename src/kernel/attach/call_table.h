/*
 * The kernel's hash table of probed calls in progress. A call's entry adds a row, and its exit
 * reads and removes the row. The row's value begins with a struct saved_call, which holds what the
 * exit needs from the entry.
 */
#pragma once

#include "base/error.h"
#include "base/map.h"

/*
 * The key of a row. A call is identified by where its return address lies, which tells apart
 * recursion, threads and fibres. A call that never returns leaves its row until the next call at
 * the same position, or until its task ends.
 */
struct call_key {
	/*
	 * The process id for a uprobe, since a fibre may change threads; the thread id for a
	 * kprobe.
	 */
	uint32_t task;
	/* Tells probes apart: the type id of the probe's event or, for a pair, of its entry. */
	uint32_t type;
	/* The stack pointer at the entry; for Go, its offset from the stack's top. */
	uint64_t position;
	/*
	 * The goroutine's address for Go, and otherwise 0. All bits are set in the key of a row
	 * that is no call, but marks a loop's jump back to the function's entry.
	 */
	uint64_t goroutine;
};

/* The `flags` of a struct saved_call. */
enum {
	CALL_RECORDS_EXIT = 1, /* the entry has decided that the exit is to be recorded */
	CALL_UNDECIDED = 2,    /* a filter at the exit will decide whether the call is recorded */
	/*
	 * The called function is the kernel's, so a row that is left behind means that the kernel
	 * missed the return.
	 */
	CALL_MUST_RETURN = 4,
};

enum { CALL_TABLE_ROWS_MAX = 32768 };

struct call_table {
	int fd;		 /* the hash map, or -1 if no probe needs the table */
	size_t row_size; /* the size of a row's value, in bytes */
};

struct error *call_table_create(struct call_table *table, size_t row_size);

/*
 * Returns the keys of all the rows, for the caller to free. List the rows before listing the living
 * tasks for call_table_sweep(), or a task that begins in between would seem to have ended.
 */
struct call_key *call_table_list(const struct call_table *table, size_t *ret_count);
/*
 * Removes the rows among `keys` whose task id is not in `living`. Returns how many of them had
 * CALL_MUST_RETURN, and so stand for missed returns.
 */
uint64_t call_table_sweep(const struct call_table *table, const struct call_key *keys, size_t count,
			  const struct map *living);
