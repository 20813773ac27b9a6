/*
 * The table in which a user's applications count. It takes the place of a buffer's rings.
 *
 *  - Keys are shared by all CPUs, in a hash table that only grows: a row is written, and then
 *    published by a compare-and-swap of a slot. So a key has all its events, or none.
 *  - Each CPU has a cell for each type, then one for each row, and then a word for each bin.
 *  - A count alone is added in a restartable sequence, which also finds a key of one number. Sums
 *    and bins are added atomically. Outside a sequence the writer is counted in its ring's owner,
 *    so that the memory is not freed under it.
 */
#pragma once

#include "runtime/shm/type_registry.h"

enum {
	TABLE_KEYS_MAX = 8,
	TABLE_TEXT_MAX = 256, /* of a key */
	TABLE_ROWS_MAX = 1000000,
	TABLE_BINS_MAX = 4 * TABLE_ROWS_MAX,
	TABLE_CELL_WORDS_MAX = 4,
};

/* With no cell_words, there is no table. */
struct table_shape {
	uint32_t cell_words;
	uint32_t max_rows; /* 0 without keys */
	uint32_t key_count;
	uint32_t max_bins; /* in all rows together; 0 without a histogram */
};

/* Two bits for each key. A number is a word. Text is a word for its length, and then whole words.
 */
enum key_kind { KEY_MISSING, KEY_NUMBER, KEY_TEXT, KEY_TRUNCATED_TEXT };

struct table_row {
	uint16_t type;
	uint16_t kinds;
	uint32_t word_count;
	uint64_t words[];
};

struct table_header {
	_Atomic uint32_t written;
	_Atomic uint32_t published;
	_Alignas(64) _Atomic uint32_t
		slots[]; /* a row's index plus 1; then the bins' ids, and the rows */
};

struct count_table {
	struct table_shape shape;
	uint32_t row_count; /* with those that lose a race */
	uint32_t row_size;
	uint32_t slot_count;
	uint32_t bin_count;
	struct table_header *head;
};

enum {
	KEY_WORDS_MAX = 1 + TABLE_TEXT_MAX / 8,
	ONE_KEY_ROW_SIZE = sizeof(struct table_row) + 8 * KEY_WORDS_MAX,
};

/* Gives the size of the shared part, or 0 if the shape is not valid. */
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

/* An id is its cell's index and the bin. */
static inline _Atomic uint32_t *table_bin_ids(const struct count_table *table)
{
	return table->head->slots + table->slot_count;
}

static inline struct table_row *table_row(const struct count_table *table, uint32_t index)
{
	return (struct table_row *)((char *)(table_bin_ids(table) + table->bin_count) +
				    (size_t)index * table->row_size);
}

/* In words, among a CPU's. */
static inline size_t table_bins_at(const struct count_table *table)
{
	return ((size_t)REGISTRY_SLOTS + table->row_count) * table->shape.cell_words;
}
