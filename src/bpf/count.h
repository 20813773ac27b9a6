/*
 * Counts events in the kernel instead of recording them, as `weft stat` does. This module owns the
 * per-CPU maps that hold the counts, and emits the code that adds an event to them.
 */
#pragma once

#include "bpf/generator.h"
#include "rule/formula.h"

/*
 * The start of a key in the hash maps of struct count_tables. The value of each --by expression
 * follows, padded to the size that `key_sizes` gives for it.
 */
struct count_key_head {
	uint16_t type;	      /* the event's type id */
	uint16_t bin;	      /* the histogram's bin; always 0 in the map `rows_fd` */
	uint32_t unread_bits; /* a bit for each --by value that is unavailable */
};

/*
 * Set in `unread_bits` for a histogram bin that belongs to the event type as a whole and to no row.
 * The --by values of that key are zeros.
 */
#define COUNT_HAS_NO_KEYS (UINT32_C(1) << 31)

/*
 * The eBPF maps that hold the counts, each with a separate value for each CPU. A row is the count
 * for one event type and one combination of --by values. The descriptor of a map that is not needed
 * is -1.
 */
struct count_tables {
	const struct count_spec *counting;
	/* The bytes that each --by value takes in a key: the most that any event type needs. */
	uint32_t key_sizes[COUNT_KEYS_MAX];
	uint32_t key_size; /* the size of a whole key, in bytes */
	/* The size in bytes of a cell, which is a count and, with --sum, its sum. */
	uint32_t cell_size;
	uint32_t type_count; /* the number of type ids, including the unused id 0 */
	/*
	 * An array with a cell for each type id, which counts the events that have no row: all of
	 * them without --by, and otherwise those that find `rows_fd` full.
	 */
	int types_fd;
	int rows_fd; /* a hash map with a cell for each distinct key */
	int bins_fd; /* a hash map with a count for each key and histogram bin */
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
 * Emits code that counts one event, whose type id is in the frame slot FRAME_TYPE. If the label
 * `unread` is not 0 and a key, sum or histogram needs a field that cannot be read, the code jumps
 * to `unread` and counts nothing. It may overwrite the register RECORD and the slot FRAME_UNREAD.
 */
void emit_count(struct generator *gen, const struct kernel_event *event, label unread);
