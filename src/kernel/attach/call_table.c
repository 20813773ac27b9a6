#include "kernel/attach/call_table.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/units.h"

#define TABLE_SIZE_MAX (16 * MIB)

struct error *call_table_create(struct call_table *table, size_t row_size)
{
	table->row_size = row_size;
	table->fd = bpf_map_create(BPF_MAP_TYPE_HASH, "weft_calls", sizeof(struct call_key),
				   row_size, MIN(CALL_TABLE_ROWS_MAX, TABLE_SIZE_MAX / row_size),
				   NULL);
	return table->fd < 0 ?
		       error_os(errno, "cannot create the eBPF map for probed calls in progress") :
		       NULL;
}

struct call_key *call_table_list(const struct call_table *table, size_t *ret_count)
{
	// If a key is removed meanwhile, the kernel starts again from the first, so the loop needs
	// a limit.
	struct call_key *keys = NULL, key;
	for (*ret_count = 0; *ret_count < CALL_TABLE_ROWS_MAX &&
			     bpf_map_get_next_key(table->fd, keys ? &key : NULL, &key) == 0;)
		*array_push(keys, *ret_count) = key;
	return keys;
}

uint64_t call_table_sweep(const struct call_table *table, const struct call_key *keys, size_t count,
			  const struct map *living)
{
	scoped_free uint32_t *row = xcalloc(table->row_size, 1);
	uint64_t missed = 0;
	for (const struct call_key *key = keys; key < keys + count; key++)
		if (key->task && !map_get(living, key->task) &&
		    bpf_map_lookup_and_delete_elem(table->fd, key, row) == 0)
			missed += (*row & CALL_MUST_RETURN) != 0;
	return missed;
}
