#include "runtime/libweft/count.h"

#include <string.h>
#include <sys/param.h>

#include "runtime/event/float_environment.h"
#include "runtime/libweft/current_cpu.h"
#include "runtime/libweft/ring_writer.h"

enum { PROBES_MAX = 128 };

#define MIXER UINT64_C(0x9e3779b97f4a7c15)

struct key {
	uint64_t head; /* the first 8 bytes of a struct table_row */
	uint64_t words[COUNT_KEYS_MAX * KEY_WORDS_MAX];
};

static __attribute__((noinline)) enum key_kind add_text_key(const struct bound_formula *formula,
							    const uint64_t *word, uint64_t **at)
{
	bool is_counted = formula->type.shape == SHAPE_TEXT;
	const char *text = word[0] ? (const char *)word[0] : is_counted ? "" : "(null)";
	size_t length = strnlen(text,
				is_counted ? MIN(word[1], COUNT_TEXT_MAX + 1) : COUNT_TEXT_MAX + 1),
	       stored = MIN(length, COUNT_TEXT_MAX);
	uint64_t *into = *at;
	*at += 1 + (stored + 7) / 8;
	(*at)[-1] = 0;
	*into = stored;
	pieces_copy((char *)(into + 1), (struct piece[]){ { text, stored }, { NULL, 0 } });
	return length > stored ? KEY_TRUNCATED_TEXT : KEY_TEXT;
}

static always_inline bool compute(const struct bound_formula *formula, const uint64_t *fields,
				  const uint64_t *extras, uint64_t *ret)
{
	return formula->form == EXPR_RESULT_NUMBER &&
	       program_compute(&formula->program, fields, extras, ret);
}

static always_inline uint64_t key_head(uint32_t type, uint64_t kinds, uint64_t word_count)
{
	return type | kinds << 16 | word_count << 32;
}

/* Evaluates the key's formulas into `key`. Returns how many words follow the key's head. */
static always_inline size_t make_key(struct key *key, uint32_t type, unsigned count,
				     const struct bound_formula *formulas, const uint64_t *fields,
				     const uint64_t *extras)
{
	uint64_t *at = key->words, kinds = 0;
	for (unsigned i = 0; i < count; i++) {
		const struct bound_formula *formula = &formulas[i];
		enum key_kind kind = KEY_MISSING;
		if (formula->form == EXPR_RESULT_VARLEN) {
			kind = add_text_key(formula,
					    (formula->bank == BANK_FIELDS ? fields : extras) +
						    formula->word,
					    &at);
		} else if (compute(formula, fields, extras, at)) {
			kind = KEY_NUMBER;
			at++;
		}
		kinds |= kind << 2 * i;
	}
	key->head = key_head(type, kinds, at - key->words);
	return at - key->words;
}

static always_inline bool row_is(const struct table_row *row, const struct key *key, size_t size)
{
	uint64_t head;
	__builtin_memcpy(&head, row, sizeof(head));
	while (size && row->words[size - 1] == key->words[size - 1])
		size--;
	return head == key->head && !size;
}

/*
 * Writes a row for `key`, and tries to publish it in the empty `slot`. Returns what the slot then
 * holds, which is 0 if the table has no room for another key.
 */
static __attribute__((noinline)) uint32_t publish(const struct count_table *table,
						  _Atomic uint32_t *slot, const struct key *key,
						  size_t size)
{
	struct table_header *head = table->head;
	if (load_relaxed(&head->published) >= table->shape.max_rows ||
	    load_relaxed(&head->written) >= table->row_count)
		return load_acquire(slot);
	uint32_t index = add_relaxed(&head->written, 1), found = 0;
	if (add_relaxed(&head->published, 1) < table->shape.max_rows && index < table->row_count) {
		pieces_copy((char *)table_row(table, index),
			    (struct piece[]){ { key, 8 * (size + 1) }, { NULL, 0 } });
		// Pairs with the acquire of the slot, by writers and the recorder.
		if (atomic_compare_exchange_strong(slot, &found, index + 1))
			return index + 1;
	}
	atomic_fetch_sub(&head->published, 1);
	return load_acquire(slot);
}

static always_inline uint64_t hash_key(uint64_t head, const uint64_t *words, size_t size)
{
	uint64_t hash = head;
	for (size_t i = 0; i < size; i++)
		hash = (hash ^ hash >> 32 ^ words[i]) * MIXER;
	return (hash ^ hash >> 32) * MIXER >> 32;
}

/* Returns the index of the key's cell or, if the key can get no row, that of its type's cell. */
static always_inline uint32_t find_cell(const struct count_table *table, uint32_t type,
					const struct key *key, size_t size)
{
	uint64_t hash = hash_key(key->head, key->words, size);
	for (uint32_t probe = 0; probe < PROBES_MAX; probe++) {
		_Atomic uint32_t *slot =
			&table->head->slots[(hash + probe) & (table->slot_count - 1)];
		uint32_t held = load_acquire(slot);
		if (unlikely(!held) && !(held = publish(table, slot, key, size)))
			break;
		if (held <= table->row_count && row_is(table_row(table, held - 1), key, size))
			return REGISTRY_SLOTS + held - 1;
	}
	return type;
}

static void add_word(uint64_t *word, uint64_t value)
{
	__atomic_fetch_add(word, value, __ATOMIC_RELAXED);
}

static __attribute__((noinline)) void add_real(double *sum, uint64_t bits)
{
	scoped_floats;
	volatile union {
		uint64_t bits;
		double real;
	} value = { bits };
	double before = 0, after;
	do
		after = before + value.real;
	while (!__atomic_compare_exchange(sum, &before, &after, true, __ATOMIC_RELAXED,
					  __ATOMIC_RELAXED));
}

static void add_to_sum(struct count_cell *cell, struct field_type type, uint64_t value)
{
	if (type.style == STYLE_FLOAT) {
		add_real(&cell->real_sum, value);
		return;
	}
	add_word(&cell->sum, value);
	uint64_t high = (type.is_signed ? (uint64_t)((int64_t)value >> 32) : value >> 32) +
			(value >> 31 & 1);
	if (high)
		add_word(&cell->sum_high, high);
}

static bool add_to_bin(const struct count_table *table, uint64_t *cells, uint32_t cell,
		       struct field_type type, uint64_t value)
{
	int bin = type.style == STYLE_FLOAT ? bin_of_real(value) :
					      (int)bin_of_integer(value, type.is_signed);
	if (bin < 0)
		return false;
	uint32_t id = cell << BIN_BITS | bin;
	for (uint32_t probe = 0; probe < PROBES_MAX; probe++) {
		uint32_t index = ((id * MIXER >> 32) + probe) & (table->bin_count - 1),
			 held = load_relaxed(&table_bin_ids(table)[index]);
		if (held == id ||
		    (!held &&
		     (atomic_compare_exchange_strong(&table_bin_ids(table)[index], &held, id) ||
		      held == id))) {
			add_word(&cells[table_bins_offset(table) + index], 1);
			return true;
		}
	}
	return false;
}

static always_inline bool has_only_counts(const struct count_table *table)
{
	return table->shape.cell_words == 1 && !table->bin_count;
}

/* Adds an event to this CPU's cells. Returns false if the caller must try again. */
static always_inline bool add_event(const struct attachment *attachment, uint32_t cpu,
				    uint32_t type, const struct bound_formula *formulas,
				    const uint64_t *fields, const uint64_t *extras)
{
	const struct buffer *buffer = &attachment->buffer;
	const struct count_table *table = &buffer->table;
	struct key key;
	uint32_t index = type;
	if (formulas && table->shape.key_count)
		index = find_cell(table, type, &key,
				  make_key(&key, type, table->shape.key_count, formulas, fields,
					   extras));
	uint64_t *cells = buffer_cells(buffer, cpu),
		 *cell = cells + (size_t)index * table->shape.cell_words, value;
	if (attachment->rseq_rings && has_only_counts(table))
		return rseq_increment(rseq_area(), cpu, &buffer->header->rings[cpu], cell);
	add_word(cell, 1);
	if (formulas && table->shape.cell_words > 1 &&
	    compute(&formulas[FORMULA_SUM], fields, extras, &value))
		add_to_sum((struct count_cell *)cell, formulas[FORMULA_SUM].type, value);
	if (formulas && table->bin_count &&
	    compute(&formulas[FORMULA_HIST], fields, extras, &value) &&
	    !add_to_bin(table, cells, index, formulas[FORMULA_HIST].type, value))
		add_relaxed(&buffer->header->counters[COUNTER_UNBINNED], 1);
	return true;
}

static __attribute__((noinline)) void count_loss(struct binding *binding,
						 const struct attachment *attachment, uint32_t type,
						 enum cpu_role role)
{
	struct buffer_header *header = attachment->buffer.header;
	bool is_live = attachment_is_live(attachment);
	if (!is_live)
		binding_expire(binding);
	if (type == TYPE_UNSELECTED || role == CPU_EXCLUDED)
		return;
	if (!is_live)
		attachment_lose_to_successor(attachment);
	else
		add_relaxed(!header ? &attachment->join_errors->no_buffer :
				      &header->counters[type == TYPE_UNREGISTERED ?
								COUNTER_REGISTRY_FULL :
							role == CPU_NO_RING ? COUNTER_NO_RING :
									      COUNTER_BUSY],
			    1);
}

void count_event(struct binding *binding, const struct attachment *attachment, uint32_t type,
		 const struct bound_formulas *formulas, const uint64_t *fields,
		 const uint64_t *extras)
{
	const struct buffer *buffer = &attachment->buffer;
	enum cpu_role role;
	for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
		uint32_t cpu = likely(attachment->rseq_rings) ? rseq_area()->cpu_id : current_cpu();
		role = attachment_cpu_role(attachment, cpu);
		if (unlikely(role != CPU_TRACED || !buffer->header || type < RECORD_FIRST_EVENT))
			break;
		struct ring *ring = &buffer->header->rings[cpu];
		bool is_open;
		if (!formulas && attachment->rseq_rings) {
			if (count_fast(attachment, type))
				return;
			is_open = !load_relaxed(&ring->closed);
		} else {
			// Pairs with buffer_reader_close(), which stores closed and then loads
			// owner.
			atomic_fetch_add(&ring->owner, 1);
			bool is_added = (is_open = !atomic_load(&ring->closed)) &&
					add_event(attachment, cpu, type,
						  formulas ? formulas->items : NULL, fields,
						  extras);
			atomic_fetch_sub(&ring->owner, 1);
			if (likely(is_added))
				return;
		}
		if (!is_open)
			break;
	}
	count_loss(binding, attachment, type, role);
}

void count_fields(struct binding *binding, const uint64_t *fields)
{
	enum { QUICK_PROBES = 8 };
	static const uint64_t no_extras[APPLICATION_EXTRAS];
	const struct binding_target *target = binding->targets;
	const struct attachment *attachment = target->attachment;
	const struct buffer *buffer = &attachment->buffer;
	const struct count_table *table = &buffer->table;
	struct rseq_area *area = rseq_area();
	uint32_t cpu = area->cpu_id;
	uint64_t key;
	if (likely(table->shape.key_count == 1 && has_only_counts(table) &&
		   cpu < attachment->rseq_rings && attachment->cpus[cpu] == CPU_TRACED &&
		   compute(target->event_filter->formulas->items, fields, no_extras, &key))) {
		struct row_search search = { .head = key_head(target->type, KEY_NUMBER, 1),
					     .key = key,
					     .rows = table_row(table, 0),
					     .row_count = table->row_count,
					     .cells = buffer_cells(buffer, cpu) + REGISTRY_SLOTS };
		uint64_t hash = hash_key(search.head, &key, 1);
		for (unsigned probe = 0; probe < QUICK_PROBES; probe++) {
			search.slot = &table->head->slots[(hash + probe) & (table->slot_count - 1)];
			if (likely(rseq_increment_row(area, cpu, &buffer->header->rings[cpu],
						      &search)))
				return;
		}
	}
	count_event(binding, attachment, target->type, target->event_filter->formulas, fields,
		    no_extras);
}
