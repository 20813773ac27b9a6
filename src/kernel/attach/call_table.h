/* The probed calls that have begun and not ended, each with a struct saved_call. */
#pragma once

#include "base/error.h"
#include "base/map.h"

/*
 * A call is known by where its return address is, which tells apart recursion, threads and fibres.
 * One that never returns leaves its row until the next call at that place, or its task's end.
 */
struct call_key {
	uint32_t task; /* a process, since a fibre may change threads; in the kernel, a thread */
	uint32_t type;
	uint64_t position;
	uint64_t goroutine;
};

/* A frame's flags. */
enum {
	CALL_RECORDS_EXIT = 1,
	CALL_UNDECIDED = 2,
	CALL_MUST_RETURN = 4, /* so if it seems not to have, the kernel has missed that */
};

struct call_table {
	int fd; /* or -1 */
	size_t row_size;
};

struct error *call_table_create(struct call_table *table, size_t row_size);

/* In this order, since a task may begin meanwhile. Sweeping gives the returns that were missed. */
struct call_key *call_table_list(const struct call_table *table, size_t *ret_count);
uint64_t call_table_sweep(const struct call_table *table, const struct call_key *keys, size_t count,
			  const struct map *living);
