/*
 * The shared table in which a user's applications count events, for a recorder that counts them
 * instead of recording them. It takes the place of a buffer's rings.
 *
 *  - A row holds one distinct key: an event type, and the values by which its events are grouped.
 *    All CPUs share the rows, in a hash table that only grows. A row is written first, and then
 *    published by a compare-and-swap of a slot. So either a key's row counts all the key's events,
 *    or the key has no row.
 *  - A cell holds a count, and perhaps a sum. Each CPU has a cell for each event type, then a cell
 *    for each row, and then a word for each histogram bin. An event whose key has no row is counted
 *    in its type's cell.
 *  - If a cell has only a count, that is raised in a restartable sequence, which can also look up
 *    the row of a key that is one number. Sums and bins are added atomically. Outside a sequence,
 *    the writer counts itself in the `owner` word of its CPU's ring, so that the recorder does not
 *    free the memory under it.
 */
#pragma once

#include "runtime/shm/type_registry.h"

enum {
	TABLE_KEYS_MAX = 8,
	TABLE_TEXT_MAX = 256, /* the most bytes of text in one value of a key */
	TABLE_ROWS_MAX = 1000000,
	TABLE_BINS_MAX = 4 * TABLE_ROWS_MAX,
	TABLE_CELL_WORDS_MAX = 4,
};

/* The dimensions of a count table. If `cell_words` is 0, the buffer has no table. */
struct table_shape {
	/*
	 * The number of 64-bit words in a cell: 1 for a count alone, or those of a whole struct
	 * count_cell if there is a sum.
	 */
	uint32_t cell_words;
	uint32_t max_rows;  /* the most rows, or 0 if events are not grouped by any value */
	uint32_t key_count; /* how many values make up a key */
	uint32_t max_bins;  /* the most bins in all rows together, or 0 without a histogram */
};

/*
 * How one value of a key is stored in a row. A missing value takes no words, and a number takes
 * one. Text takes a word for its length, and then its bytes, padded to whole words.
 */
enum key_kind { KEY_MISSING, KEY_NUMBER, KEY_TEXT, KEY_TRUNCATED_TEXT };

struct table_row {
	uint16_t type;	/* the event type's id in the type registry */
	uint16_t kinds; /* an enum key_kind for each value, in two bits each */
	uint32_t word_count;
	uint64_t words[];
};

/* The start of the part of the table that all CPUs share. */
struct table_header {
	_Atomic uint32_t written;   /* how many rows writers have taken, published or not */
	_Atomic uint32_t published; /* how many rows are in a slot, or about to be */
	/*
	 * The hash table, whose slots hold a row's index plus 1, or 0. After the slots come the ids
	 * of the bins, and then the rows.
	 */
	_Alignas(64) _Atomic uint32_t slots[];
};

/* One process's view of a count table, which table_measure() computes from the shape. */
struct count_table {
	struct table_shape shape;
	/* The number of rows, including spares for writers that lose the race for a slot. */
	uint32_t row_count;
	uint32_t row_size;
	uint32_t slot_count;
	uint32_t bin_count;
	struct table_header *head;
};

enum {
	/* The most words that one value of a key takes. */
	KEY_WORDS_MAX = 1 + TABLE_TEXT_MAX / 8,
	ONE_KEY_ROW_SIZE = sizeof(struct table_row) + 8 * KEY_WORDS_MAX,
};

/*
 * Computes the sizes in `table` from `shape`. Returns the bytes in the part that all CPUs share, or
 * 0 if the shape is not valid.
 */
static inline size_t table_measure(struct count_table *table, struct table_shape shape)
{
	enum { SPARE_ROWS = 1024 };
	*table = (struct count_table){ shape, shape.max_rows ? shape.max_rows + SPARE_ROWS : 0,
				       sizeof(struct table_row) +
					       shape.key_count * 8 * KEY_WORDS_MAX,
				       .slot_count = 2 };
	if (shape.max_rows > TABLE_ROWS_MAX || shape.key_count > TABLE_KEYS_MAX ||
	    shape.cell_words > TABLE_CELL_WORDS_MAX || shape.max_bins > TABLE_BINS_MAX)
		return 0;
	while (table->slot_count < 2 * table->row_count)
		table->slot_count *= 2;
	for (table->bin_count = shape.max_bins ? 2 : 0; table->bin_count < shape.max_bins;)
		table->bin_count *= 2;
	return sizeof(struct table_header) + 4 * ((size_t)table->slot_count + table->bin_count) +
	       (size_t)table->row_count * table->row_size;
}

/*
 * Returns the hash table that says which histogram bin each of a CPU's bin words counts. Entry N
 * describes word N on every CPU. It holds the index of a cell, shifted left by BIN_BITS, and the
 * number of a bin in that cell's histogram.
 */
static inline _Atomic uint32_t *table_bin_ids(const struct count_table *table)
{
	return table->head->slots + table->slot_count;
}

static inline struct table_row *table_row(const struct count_table *table, uint32_t index)
{
	return (struct table_row *)((char *)(table_bin_ids(table) + table->bin_count) +
				    (size_t)index * table->row_size);
}

/* Returns the offset in 64-bit words from a CPU's first cell to its first bin word. */
static inline size_t table_bins_offset(const struct count_table *table)
{
	return ((size_t)REGISTRY_SLOTS + table->row_count) * table->shape.cell_words;
}
