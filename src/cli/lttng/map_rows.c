#include "cli/lttng/map_rows.h"

#include <stdlib.h>

const char *const owner_kind_names[OWNER_KINDS] = { "kernel-global", "user-per-user",
						    "user-per-process", "shared" };

static bool has_number(const struct strings *list, enum tracked_id kind, uint32_t wanted)
{
	bool has = false;
	for (size_t i = 0; i < list->count; i++) {
		uint32_t id;
		error_destroy(tracked_id_parse(kind, list->items[i], &id));
		has |= id == wanted;
	}
	return has;
}

static bool is_selected(const struct map_selection *selection, const struct map_config *map,
			const struct map_value *value)
{
	bool has_key = strings_have(&selection->keys, value->key) ||
		       (!selection->keys.count && !selection->globs.count);
	for (size_t i = 0; i < selection->globs.count; i++)
		has_key |= text_matches(value->key, strlen(value->key), selection->globs.items[i],
					strlen(selection->globs.items[i]));
	bool has_owner = selection->kinds[value->kind] ||
			 (value->kind == OWNER_USER &&
			  has_number(&selection->uids, TRACKED_UID, value->owner)) ||
			 (value->kind == OWNER_PROCESS &&
			  has_number(&selection->pids, TRACKED_PID, value->owner)) ||
			 (!selection->uids.count && !selection->pids.count &&
			  !memchr(selection->kinds, true, sizeof(selection->kinds)));
	return has_key && has_owner &&
	       (!selection->channels.count || strings_have(&selection->channels, map->name)) &&
	       (!selection->types.count ||
		strings_have(&selection->types, domain_names[map->domain])) &&
	       (!selection->cpus.count || has_number(&selection->cpus, TRACKED_PID, value->cpu));
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_rows(const void *a, const void *b, void *argument)
{
	const struct map_rows *rows = argument;
	const struct map_row *x = a, *y = b;
	int sign = rows->descends ? -1 : 1, by_key = strcmp(x->of.key, y->of.key);
	const int orders[] = { ORDER(x->of.map_index, y->of.map_index),
			       rows->by_value ? sign * ORDER(x->value, y->value) : 0,
			       (rows->by_value ? 1 : sign) * by_key,
			       ORDER(x->of.kind, y->of.kind),
			       ORDER(x->of.owner, y->of.owner),
			       ORDER(x->of.cpu, y->of.cpu) };
	for (size_t i = 0; i < COUNT_OF(orders); i++)
		if (orders[i])
			return orders[i];
	return 0;
}

void map_rows_sort(struct map_rows *rows)
{
	if (rows->count)
		qsort_r(rows->items, rows->count, sizeof(*rows->items), compare_rows, rows);
}

void map_rows_gather(struct map_rows *rows, const struct map_values *values,
		     const struct map_selection *selection, enum map_detail detail)
{
	*rows = (struct map_rows){ .config = &values->config };
	for (size_t i = 0; i < values->count; i++) {
		const struct map_value *value = &values->items[i];
		const struct map_config *map = &values->config.maps[value->map_index];
		if (!is_selected(selection, map, value))
			continue;
		// Each counter wraps at its own width before the counters are added up.
		struct map_row row = { *value,
				       map->is_32_bit ? (int32_t)value->count :
							(int64_t)value->count,
				       value->count >> (map->is_32_bit ? 31 : 63) };
		row.of.cpu = detail == PER_CPU ? row.of.cpu : 0;
		row.of.owner = detail ? row.of.owner : 0;
		row.of.kind = detail ? row.of.kind : 0;
		*array_push(rows->items, rows->count) = row;
	}
	map_rows_sort(rows);
	size_t kept = 0;
	for (const struct map_row *row = rows->items; row < rows->items + rows->count; row++) {
		if (!kept || compare_rows(row, &rows->items[kept - 1], rows)) {
			rows->items[kept++] = *row;
			continue;
		}
		struct map_row *sum = &rows->items[kept - 1];
		sum->has_overflowed |=
			__builtin_add_overflow(sum->value, row->value, &sum->value) ||
			row->has_overflowed;
	}
	rows->count = kept;
}
