#include "count/counts.h"

#include <stdlib.h>

#include "analysis/format/print_value.h"
#include "base/file.h"

static int read_topology(uint32_t cpu, const char *name)
{
	scoped_free char *text =
		file_read_system("/sys/devices/system/cpu/cpu%u/topology/%s", cpu, name);
	long id = text ? strtol(text, NULL, 10) : 0;
	return id < 0 ? 0 : (int)id;
}

static struct cpu_group group_of(struct counts *counts, uint32_t cpu)
{
	if (counts->grouping <= GROUP_CPU)
		return (struct cpu_group){ -1, -1, counts->grouping == GROUP_CPU ? (int)cpu : -1 };
	struct cpu_group *group = map_get(&counts->groups, cpu);
	if (!group) {
		map_put(&counts->groups, cpu, group = xcalloc(1, sizeof(*group)));
		*group = (struct cpu_group){
			read_topology(cpu, "physical_package_id"),
			counts->grouping == GROUP_CORE ? read_topology(cpu, "core_id") : -1, -1
		};
	}
	return *group;
}

static struct count_name *find_name(struct counts *counts, const char *text)
{
	struct string_map_entry *entry = string_map_enter(&counts->names, string_key(text));
	if (!entry->value) {
		struct count_name *name = entry->value = xcalloc(1, sizeof(*name));
		name->text = entry->key;
	}
	return entry->value;
}

/*
 * Returns the row with this identity. A new row gets the name `name`, and the group and the flags
 * of `model`, but no keys yet.
 */
static struct count_row *find_row(struct counts *counts, const char *identity, const char *name,
				  const struct count_row *model)
{
	struct string_map_entry *entry =
		string_map_enter(&counts->by_identity, string_key(identity));
	if (entry->value)
		return entry->value;
	struct count_row *row = entry->value = xcalloc(1, sizeof(*row));
	*row = (struct count_row){ find_name(counts, name), entry->key, model->group,
				   model->has_keys, .is_counter = model->is_counter };
	return row;
}

/* Starts `counts->identity` with all that identifies a row except for its keys. */
static void begin_identity(struct counts *counts, const char *name, const struct count_row *model)
{
	const int numbers[] = { model->is_counter, model->group.socket, model->group.core,
				model->group.cpu };
	counts->identity.length = 0;
	text_puts(&counts->identity, name);
	for (size_t i = 0; i < COUNT_OF(numbers); i++) {
		text_putc(&counts->identity, i ? ' ' : '\n');
		text_signed(&counts->identity, numbers[i]);
	}
}

void count_row_add_to_bin(struct count_row *row, unsigned bin, uint64_t count)
{
	size_t at = 0;
	for (size_t end = row->bin_count; at < end;) {
		size_t middle = (at + end) / 2;
		if (bin_position(row->bins[middle].number) < bin_position(bin))
			at = middle + 1;
		else
			end = middle;
	}
	if (at == row->bin_count || row->bins[at].number != bin) {
		*array_push(row->bins, row->bin_count) = (struct count_bin){ 0 };
		memmove(row->bins + at + 1, row->bins + at,
			(row->bin_count - 1 - at) * sizeof(*row->bins));
		row->bins[at] = (struct count_bin){ bin, 0 };
	}
	if (!(row->bins[at].count += count))
		memmove(row->bins + at, row->bins + at + 1,
			(--row->bin_count - at) * sizeof(*row->bins));
}

static void put_key(struct text *out, const struct count_key *key, bool json)
{
	if (key->is_available)
		value_print(out, &key->field, &key->value, json);
	else
		text_puts(out, json ? "null" : "(unavailable)");
}

static char *render_key(struct text *scratch, const struct count_key *key, bool json)
{
	scratch->length = 0;
	put_key(scratch, key, json);
	return xstrdup(text_string(scratch));
}

static struct count_row *find_sample_row(struct counts *counts, const struct count_sample *sample)
{
	unsigned key_count = sample->has_keys ? counts->counting->key_count : 0;
	struct count_row model = { .group = sample->cell.count ? group_of(counts, sample->cpu) :
								 (struct cpu_group){ -1, -1, -1 },
				   .has_keys = key_count };
	begin_identity(counts, sample->type->name, &model);
	for (unsigned i = 0; i < key_count; i++) {
		text_putc(&counts->identity, '\n');
		put_key(&counts->identity, &sample->keys[i], false);
	}
	struct count_row *row =
		find_row(counts, text_string(&counts->identity), sample->type->name, &model);
	for (unsigned i = 0; i < key_count && !row->keys[i]; i++) {
		row->keys[i] = render_key(&counts->identity, &sample->keys[i], false);
		row->json_keys[i] = render_key(&counts->identity, &sample->keys[i], true);
	}
	return row;
}

static enum number_kind kind_of(const struct expr_result *result)
{
	return result->form != EXPR_RESULT_NUMBER ? NUMBER_NONE :
	       result->type.style == STYLE_FLOAT  ? NUMBER_REAL :
						    NUMBER_WHOLE;
}

static void add_sample(struct count_visitor *visitor, const struct count_sample *sample)
{
	struct counts *counts = (struct counts *)visitor;
	if ((visitor->is_finished = is_cancelled(counts->cancellation)))
		return;
	struct count_row *row = find_sample_row(counts, sample);
	if (sample->bin >= 0) {
		row->bin_kind = kind_of(&sample->results[FORMULA_HIST]);
		count_row_add_to_bin(row, sample->bin, sample->cell.count);
		return;
	}
	// `cell->sum` has wrapped at 64 bits. The sum of the values' upper halves comes near the
	// true sum, and the low bits of `cell->sum` give the rest.
	const struct count_cell *cell = &sample->cell;
	__int128 near = (sample->results[FORMULA_SUM].type.is_signed ?
				 (__int128)(int64_t)cell->sum_high :
				 (__int128)cell->sum_high) *
			((__int128)1 << 32);
	enum number_kind sum_kind = kind_of(&sample->results[FORMULA_SUM]);
	row->count += cell->count;
	row->sum += near + (int64_t)(cell->sum - (uint64_t)near);
	row->real_sum += cell->real_sum;
	row->sum_kind = sum_kind > row->sum_kind ? sum_kind : row->sum_kind;
}

void counts_init(struct counts *counts, const struct count_spec *counting,
		 enum cpu_grouping grouping, struct cancellation *cancellation)
{
	*counts = (struct counts){ { .visit = add_sample },
				   counting,
				   .grouping = grouping,
				   .cancellation = cancellation };
}

static void row_destroy(void *pointer)
{
	struct count_row *row = pointer;
	for (unsigned i = 0; i < COUNT_KEYS_MAX; i++) {
		free(row->keys[i]);
		free(row->json_keys[i]);
	}
	free(row->bins);
	free(row);
}

void counts_destroy(struct counts *counts)
{
	string_map_destroy(&counts->by_identity, row_destroy);
	string_map_destroy(&counts->names, free);
	map_destroy(&counts->groups, free);
	text_destroy(&counts->identity);
}

void counts_add_counter(struct counts *counts, const char *name, uint32_t cpu, uint64_t count)
{
	struct count_row model = { .group = group_of(counts, cpu), .is_counter = true };
	begin_identity(counts, name, &model);
	find_row(counts, text_string(&counts->identity), name, &model)->count += count;
}

static void merge(struct counts *counts, const struct counts *other, int sign)
{
	string_map_for_each (entry, &other->by_identity) {
		const struct count_row *from = entry->value;
		if (is_cancelled(counts->cancellation))
			return;
		struct count_row *row = find_row(counts, from->identity, from->name->text, from);
		for (unsigned i = 0; i < COUNT_KEYS_MAX && from->keys[i] && !row->keys[i]; i++) {
			row->keys[i] = xstrdup(from->keys[i]);
			row->json_keys[i] = xstrdup(from->json_keys[i]);
		}
		row->count += sign * from->count;
		row->sum_of_squares += (double)from->count * (double)from->count;
		row->sum += sign * from->sum;
		row->real_sum += sign * from->real_sum;
		row->sum_kind = from->sum_kind ? from->sum_kind : row->sum_kind;
		row->bin_kind = from->bin_kind ? from->bin_kind : row->bin_kind;
		for (size_t i = 0; i < from->bin_count; i++)
			count_row_add_to_bin(row, from->bins[i].number, sign * from->bins[i].count);
	}
}

void counts_add_run(struct counts *counts, const struct counts *run)
{
	merge(counts, run, 1);
	counts->runs++;
}

void counts_subtract(struct counts *counts, const struct counts *earlier)
{
	merge(counts, earlier, -1);
}

/* Orders rows with the most frequent events first, and perf counters last. */
static int compare_rows(const void *a, const void *b, void *cancellation)
{
	// A sort cannot be left early, but it ends soon if it reads no row.
	if (is_cancelled(cancellation))
		return 0;
	const struct count_row *x = *(const struct count_row *const *)a,
			       *y = *(const struct count_row *const *)b;
	const int64_t orders[] = {
		x->is_counter - y->is_counter,
		x->is_counter ?
			0 :
			(y->name->total > x->name->total) - (y->name->total < x->name->total),
		x->name == y->name ? 0 : strcmp(x->name->text, y->name->text),
		x->group.socket - y->group.socket,
		x->group.core - y->group.core,
		x->group.cpu - y->group.cpu,
		y->has_keys - x->has_keys,
		(y->count > x->count) - (y->count < x->count),
	};
	for (size_t i = 0; i < COUNT_OF(orders); i++)
		if (orders[i])
			return orders[i] < 0 ? -1 : 1;
	int order = 0;
	for (unsigned i = 0; i < COUNT_KEYS_MAX && x->keys[i] && !order; i++)
		order = strverscmp(x->keys[i], y->keys[i]);
	return order;
}

const struct count_row **counts_list(const struct counts *counts, size_t *ret_count)
{
	const struct count_row **rows = xcalloc(string_map_count(&counts->by_identity) + 1,
						sizeof(const struct count_row *));
	size_t count = 0;
	string_map_for_each (entry, &counts->names)
		((struct count_name *)entry->value)->total = 0;
	string_map_for_each (entry, &counts->by_identity) {
		const struct count_row *row = entry->value;
		row->name->total += row->count;
		if (row->count || !row->has_keys)
			rows[count++] = row;
	}
	*ret_count = 0;
	for (size_t i = 0; i < count; i++) {
		const struct count_row *row = rows[i];
		bool stands_for_name = !row->name->total && row->group.cpu < 0 &&
				       row->group.socket < 0;
		if (row->count || stands_for_name || row->is_counter)
			rows[(*ret_count)++] = row;
	}
	qsort_r(rows, *ret_count, sizeof(const struct count_row *), compare_rows,
		counts->cancellation);
	return rows;
}

double count_row_bin_bound(const struct count_row *row, unsigned bin, bool is_end)
{
	if (row->bin_kind != NUMBER_REAL)
		return (double)bin_bound(bin, is_end);
	bool is_negative = bin >= BIN_NEGATIVE;
	uint64_t edge = bin % BIN_NEGATIVE + (is_end != is_negative);
	double bound = value_float((edge + BIN_REAL_FIRST) << 49,
				   (struct field_type){ SHAPE_NUMBER, STYLE_FLOAT, 8, true });
	return !edge ? 0 : is_negative ? -bound : bound;
}

double count_row_percentile(const struct count_row *row, double share)
{
	uint64_t total = 0, below = 0;
	for (size_t i = 0; i < row->bin_count; i++)
		total += row->bins[i].count;
	for (size_t i = 0; i < row->bin_count; i++) {
		unsigned bin = row->bins[i].number;
		if ((double)(below += row->bins[i].count) >= share * (double)total)
			return (count_row_bin_bound(row, bin, false) +
				count_row_bin_bound(row, bin, true) -
				(row->bin_kind == NUMBER_WHOLE)) /
			       2;
	}
	return 0;
}
