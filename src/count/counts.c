#include "count/counts.h"

#include <stdlib.h>

#include "analysis/format/print_value.h"
#include "base/file.h"
#include "base/strings.h"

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

/* Returns the row with the name, group and keys of `model`. A new row gets copies of them. */
static struct count_row *find_row(struct counts *counts, const struct count_row *model)
{
	scoped_text struct text identity = { 0 };
	text_printf(&identity, "%s\n%d %d %d %d", model->name, model->is_counter,
		    model->group.socket, model->group.core, model->group.cpu);
	for (unsigned i = 0; model->has_keys && i < counts->counting->key_count; i++)
		text_printf(&identity, "\n%s", model->keys[i]);
	struct string_map_entry *entry =
		string_map_enter(&counts->by_identity, string_key(text_string(&identity)));
	if (entry->value)
		return entry->value;
	struct count_row *row = entry->value = xcalloc(1, sizeof(*row));
	*row = (struct count_row){ xstrdup(model->name), entry->key, model->group, model->has_keys,
				   .is_counter = model->is_counter };
	for (unsigned i = 0; i < COUNT_KEYS_MAX; i++) {
		row->keys[i] = string_copy(model->keys[i]);
		row->json_keys[i] = string_copy(model->json_keys[i]);
	}
	return row;
}

static void add_to_bin(struct count_row *row, unsigned bin, uint64_t count)
{
	count += (uintptr_t)map_take(&row->bins, bin);
	if (count)
		map_put(&row->bins, bin, (void *)(uintptr_t)count);
}

static char *render_key(const struct count_key *key, bool json)
{
	scoped_text struct text text = { 0 };
	if (key->is_available)
		value_print(&text, &key->field, &key->value, json);
	else
		text_puts(&text, json ? "null" : "(unavailable)");
	return text_take(&text);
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
	struct count_row model = { sample->type->name,
				   .group = sample->cell.count ? group_of(counts, sample->cpu) :
								 (struct cpu_group){ -1, -1, -1 },
				   .has_keys = sample->has_keys && counts->counting->key_count };
	for (unsigned i = 0; model.has_keys && i < counts->counting->key_count; i++) {
		model.keys[i] = render_key(&sample->keys[i], false);
		model.json_keys[i] = render_key(&sample->keys[i], true);
	}
	struct count_row *row = find_row(counts, &model);
	for (unsigned i = 0; i < COUNT_KEYS_MAX; i++) {
		free(model.keys[i]);
		free(model.json_keys[i]);
	}
	if (sample->bin >= 0) {
		row->bin_kind = kind_of(&sample->results[FORMULA_HIST]);
		add_to_bin(row, sample->bin, sample->cell.count);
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
		 enum cpu_grouping grouping)
{
	*counts = (struct counts){ { .visit = add_sample }, counting, .grouping = grouping };
}

static void row_destroy(void *pointer)
{
	struct count_row *row = pointer;
	for (unsigned i = 0; i < COUNT_KEYS_MAX; i++) {
		free(row->keys[i]);
		free(row->json_keys[i]);
	}
	map_destroy(&row->bins, NULL);
	free(row->name);
	free(row);
}

void counts_destroy(struct counts *counts)
{
	string_map_destroy(&counts->by_identity, row_destroy);
	map_destroy(&counts->groups, free);
}

void counts_add_counter(struct counts *counts, const char *name, uint32_t cpu, uint64_t count)
{
	find_row(counts, &(struct count_row){ (char *)name, .group = group_of(counts, cpu),
					      .is_counter = true })
		->count += count;
}

static void merge(struct counts *counts, const struct counts *other, int sign)
{
	string_map_for_each (entry, &other->by_identity) {
		const struct count_row *from = entry->value;
		struct count_row *row = find_row(counts, from);
		row->count += sign * from->count;
		row->sum_of_squares += (double)from->count * (double)from->count;
		row->sum += sign * from->sum;
		row->real_sum += sign * from->real_sum;
		row->sum_kind = from->sum_kind ? from->sum_kind : row->sum_kind;
		row->bin_kind = from->bin_kind ? from->bin_kind : row->bin_kind;
		for (size_t j = 0; j < from->bins.capacity; j++)
			if (from->bins.entries[j].value)
				add_to_bin(row, from->bins.entries[j].key,
					   sign * (uintptr_t)from->bins.entries[j].value);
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

static uintptr_t total_of(const struct string_map *totals, const struct count_row *row)
{
	return (uintptr_t)string_map_get(totals, string_key(row->name));
}

/* Orders rows with the most frequent events first, and perf counters last. */
static int compare_rows(const void *a, const void *b, void *totals)
{
	const struct count_row *x = *(const struct count_row *const *)a,
			       *y = *(const struct count_row *const *)b;
	int by_name = strcmp(x->name, y->name);
	uintptr_t x_total = by_name ? total_of(totals, x) : 0;
	uintptr_t y_total = by_name ? total_of(totals, y) : 0;
	const int64_t orders[] = {
		x->is_counter - y->is_counter,
		x->is_counter ? 0 : (y_total > x_total) - (y_total < x_total),
		by_name,
		x->group.socket - y->group.socket,
		x->group.core - y->group.core,
		x->group.cpu - y->group.cpu,
		y->has_keys - x->has_keys,
		(y->count > x->count) - (y->count < x->count),
		strverscmp(x->identity, y->identity),
	};
	for (size_t i = 0; i < COUNT_OF(orders); i++)
		if (orders[i])
			return orders[i] < 0 ? -1 : 1;
	return 0;
}

const struct count_row **counts_list(const struct counts *counts, size_t *ret_count)
{
	struct string_map totals = { 0 };
	const struct count_row **rows = xcalloc(string_map_count(&counts->by_identity) + 1,
						sizeof(const struct count_row *));
	*ret_count = 0;
	for (int of_empty = 0; of_empty <= 1; of_empty++) {
		string_map_for_each (entry, &counts->by_identity) {
			const struct count_row *row = entry->value;
			uintptr_t total = total_of(&totals, row);
			bool stands_for_name = !total && !row->has_keys && row->group.cpu < 0 &&
					       row->group.socket < 0;
			if (of_empty ? row->count || !(stands_for_name || row->is_counter) :
				       !row->count)
				continue;
			rows[(*ret_count)++] = row;
			if (row->count)
				string_map_put(&totals, string_key(row->name),
					       (void *)(total + row->count));
		}
	}
	qsort_r(rows, *ret_count, sizeof(const struct count_row *), compare_rows, &totals);
	string_map_destroy(&totals, NULL);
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
	for (size_t i = 0; i < row->bins.capacity; i++)
		total += (uintptr_t)row->bins.entries[i].value;
	for (unsigned nth = 0; nth < 2 * BIN_NEGATIVE; nth++) {
		unsigned bin = bin_in_order(nth);
		if ((below += count_row_bin_count(row, bin)) &&
		    (double)below >= share * (double)total)
			return (count_row_bin_bound(row, bin, false) +
				count_row_bin_bound(row, bin, true) -
				(row->bin_kind == NUMBER_WHOLE)) /
			       2;
	}
	return 0;
}
