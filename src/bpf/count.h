/*
 * Counts events in the kernel instead of recording them, as `weft stat` does. This module owns the
 * per-CPU maps that hold the counts, and emits the code that adds an event to them.
 */
#pragma once

#include "bpf/generator.h"
#include "rule/formula.h"

/*
 * The start of a key in the hash maps. The value of each --by expression follows, padded to its
 * entry in `key_sizes`.
 */
struct count_key_head {
	uint16_t type;	      /* the event's type id */
	uint16_t bin;	      /* the histogram's bin; 0 in the map of rows */
	uint32_t unread_bits; /* a bit for each --by value that is unavailable */
};

/*
 * Set in `unread_bits` for a histogram bin that belongs to the event type as a whole and to no row.
 * The --by values of that key are zeros.
 */
#define COUNT_HAS_NO_KEYS (UINT32_C(1) << 31)

/* The maps, which have a value for each CPU. The descriptor of a map that is not needed is -1. */
struct count_tables {
	const struct count_spec *counting;
	uint32_t key_sizes[COUNT_KEYS_MAX]; /* the size of each --by value, for all event types */
	uint32_t key_size;		    /* the size of a whole key */
	uint32_t cell_size;		    /* the size of a count, with its sum if there is one */
	uint32_t type_count;		    /* the number of type ids, including the unused id 0 */
	int types_fd; /* an array by type id, for the events that have no row */
	int rows_fd;  /* a hash map with a cell for each distinct key */
	int bins_fd;  /* a hash map with a count for each key and histogram bin */
};

void count_tables_init(struct count_tables *tables, const struct count_spec *counting);
/*
 * Makes the tables large enough for an event type, or returns why the kernel cannot count that type
 * as asked. Call this for every type before count_tables_create().
 */
struct error *count_tables_add_event(struct count_tables *tables, const struct kernel_event *event);
struct error *count_tables_create(struct count_tables *tables);
void count_tables_destroy(struct count_tables *tables);

/*
 * Emits code that counts one event, whose type id is in FRAME_TYPE. If `unread` is not 0 and a key,
 * sum or histogram needs a field that cannot be read, the code jumps to `unread` and counts
 * nothing. It may overwrite RECORD and FRAME_UNREAD.
 */
void emit_count(struct generator *gen, const struct kernel_event *event, label unread);
