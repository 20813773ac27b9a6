#include "record/user/count_reader.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/cursor.h"
#include "base/map.h"
#include "bpf/shared_memory.h"

struct count_reader {
	const struct buffer *buffer;
	const struct buffer_geometry *geometry;
	struct app_types *types;
	const struct count_spec *counting;
	struct count_visitor *visitor;
	/* The formulas' results for each event type, by its slot in the registry. */
	struct map results;
	struct table_row *row;
	char texts[COUNT_KEYS_MAX][COUNT_TEXT_MAX + sizeof(TRUNCATED_TEXT)];
};

static bool describe_type(struct count_reader *reader, uint32_t slot, struct count_sample *sample)
{
	const struct app_type *type = slot < REGISTRY_SLOTS ? app_types_get(reader->types, slot) :
							      NULL;
	struct expr_result *results = type ? map_get(&reader->results, slot) : NULL;
	if (type && !results) {
		map_put(&reader->results, slot,
			results = xcalloc(COUNT_FORMULAS, sizeof(*results)));
		count_spec_results(reader->counting, &type->declared, results);
	}
	*sample = (struct count_sample){ type ? &type->declared : NULL, results, .bin = -1 };
	return type;
}

static bool describe_row(struct count_reader *reader, uint32_t index, struct count_sample *sample)
{
	const struct count_table *table = &reader->buffer->table;
	const struct table_row *row = memcpy(reader->row, table_row(table, index), table->row_size);
	if (!describe_type(reader, row->type, sample))
		return false;
	sample->has_keys = true;
	struct cursor words = cursor_over(row->words, table->row_size - sizeof(*row));
	for (unsigned i = 0; i < reader->counting->key_count; i++) {
		enum key_kind kind = row->kinds >> 2 * i & 3;
		struct count_key *key = &sample->keys[i];
		*key = (struct count_key){ kind != KEY_MISSING,
					   count_key_field(sample->type, &sample->results[i]),
					   .value.number = kind ? cursor_u64(&words) : 0 };
		key->field.type.shape = kind == KEY_NUMBER ? SHAPE_NUMBER : SHAPE_STRING;
		key->is_available &= kind != KEY_NUMBER ||
				     sample->results[i].form == EXPR_RESULT_NUMBER;
		if (kind < KEY_TEXT)
			continue;
		size_t length = MIN(key->value.number, COUNT_TEXT_MAX);
		cursor_copy(&words, reader->texts[i], align_up(length, 8));
		key->value.count = stpcpy(reader->texts[i] + length,
					  kind == KEY_TRUNCATED_TEXT ? TRUNCATED_TEXT : "") -
				   reader->texts[i];
		key->value.data = reader->texts[i];
	}
	return true;
}

/*
 * Visits one cell, or one histogram bin of that cell, for each CPU that has counted in it. The
 * counts are the `words` words from the index `first` on.
 */
static void visit_cpus(struct count_reader *reader, uint32_t cell, int bin, size_t first,
		       size_t words)
{
	struct count_sample sample = { 0 };
	for (uint32_t cpu = 0; cpu < reader->buffer->ring_count; cpu++) {
		const uint64_t *at = buffer_cells(reader->buffer, cpu) + first;
		if (reader->geometry->cpus[cpu] != CPU_TRACED || !*at)
			continue;
		if (!sample.type &&
		    !(cell < REGISTRY_SLOTS ? describe_type(reader, cell, &sample) :
					      describe_row(reader, cell - REGISTRY_SLOTS, &sample)))
			return;
		memcpy(&sample.cell, at, 8 * words);
		sample.cpu = cpu;
		sample.bin = bin;
		reader->visitor->visit(reader->visitor, &sample);
	}
}

void buffer_read_counts(const struct buffer *buffer, const struct buffer_geometry *geometry,
			struct app_types *types, const struct count_spec *counting,
			struct count_visitor *visitor)
{
	const struct count_table *table = &buffer->table;
	struct count_reader reader = { buffer,	 geometry, types,
				       counting, visitor,  .row = xcalloc(table->row_size, 1) };
	size_t cell_words = table->shape.cell_words,
	       cell_count =
		       REGISTRY_SLOTS + MIN(load_acquire(&table->head->written), table->row_count);
	for (uint32_t cell = RECORD_FIRST_EVENT; cell < cell_count && !visitor->is_finished;
	     cell++) {
		struct count_sample sample;
		if (cell < REGISTRY_SLOTS && !describe_type(&reader, cell, &sample))
			continue;
		if (cell < REGISTRY_SLOTS)
			visitor->visit(visitor, &sample);
		visit_cpus(&reader, cell, -1, cell * cell_words, cell_words);
	}
	for (uint32_t i = 0; i < table->bin_count && !visitor->is_finished; i++) {
		uint32_t id = load_relaxed(&table_bin_ids(table)[i]);
		if (id && id >> BIN_BITS < cell_count)
			visit_cpus(&reader, id >> BIN_BITS, (int)(id % (1 << BIN_BITS)),
				   table_bins_offset(table) + i, 1);
	}
	map_destroy(&reader.results, free);
	free(reader.row);
}
