#include "runtime/agent/changes.h"

#include <string.h>

#include "runtime/shm/raw_syscalls.h"

enum { FIRST_CAPACITY = 16384 };

static void list_free(struct byte_list *list)
{
	if (list->data)
		sys_unmap(list->data, list->capacity);
}

void code_changes_clear(struct code_changes *changes)
{
	list_free(&changes->writes);
	list_free(&changes->moves);
	*changes = (struct code_changes){ 0 };
}

static bool list_add(struct byte_list *list, const void *item, size_t size)
{
	if (list->size + size > list->capacity) {
		size_t capacity = list->capacity ? 4 * list->capacity : FIRST_CAPACITY;
		char *data = sys_map(-1, capacity, PROT_READ | PROT_WRITE);
		if (!data)
			return false;
		if (list->data)
			memcpy(data, list->data, list->size);
		list_free(list);
		*list = (struct byte_list){ data, list->size, capacity };
	}
	memcpy(list->data + list->size, item, size);
	list->size += size;
	return true;
}

static void add_write(struct code_changes *changes, struct code_write write)
{
	changes->lacks_memory |= !list_add(&changes->writes, &write, sizeof(write));
}

static void add_move(struct code_changes *changes, uint64_t from, uint64_t to)
{
	changes->lacks_memory |= !list_add(&changes->moves, &(struct code_move){ from, to },
					   sizeof(struct code_move));
}

static void patch_window(struct code_changes *changes, const struct live_window *live,
			 uint64_t bias)
{
	add_write(changes, window_write(live, bias, true));
	for (unsigned i = 1; i < live->window.count; i++)
		add_move(changes, bias + window_address_of(&live->window, i),
			 live->trampoline + live->offsets[i]);
}

static void restore_window(struct code_changes *changes, const struct live_window *live,
			   uint64_t bias)
{
	struct code_write write = window_write(live, bias, false);
	add_write(changes, write);
	// A thread among the no-ops before a patch's call has done nothing yet.
	for (uint64_t at = 1; !live->window.island && at + JUMP_SIZE <= write.size; at++)
		add_move(changes, write.address + at, write.address);
}

/* A window that somebody else has changed is left alone, and so must its island and host be. */
static bool holds_foreign_island(const struct module *module, const struct live_window *host)
{
	for_each_window(live, module) if (live->is_foreign && live->island_is_patched &&
					  live->window.host == host->window.start) return true;
	return false;
}

/* A short jump needs its island, which needs its host. They are removed in the opposite order. */
static void add_restorations(struct code_changes *changes, const struct module *module)
{
	bool any_is_foreign = false;
	for_each_window(live, module)
	{
		any_is_foreign |= live->is_foreign;
		if (!live->users && !live->is_foreign && live->is_patched && live->window.island)
			restore_window(changes, live, module->bias);
	}
	for_each_window(live, module)
	{
		if (live->users || live->is_foreign || !live->island_is_patched)
			continue;
		add_write(changes, island_write(live, module->bias, false));
		add_move(changes, module->bias + live->window.island, live->trampoline);
	}
	for_each_window(live, module) if (!live->users && live->is_patched &&
					  !live->window.island &&
					  !(any_is_foreign && live->window.size >= 2 * JUMP_SIZE &&
					    holds_foreign_island(module, live)))
		restore_window(changes, live, module->bias);
}

static void add_patches(struct code_changes *changes, const struct module *module)
{
	for_each_window(live, module) if (live->users && !live->is_foreign && !live->is_patched &&
					  !live->window.island)
		patch_window(changes, live, module->bias);
	for_each_window(live, module) if (live->users && !live->is_foreign &&
					  !live->island_is_patched && live->window.island)
		add_write(changes, island_write(live, module->bias, true));
	for_each_window(live, module) if (live->users && !live->is_foreign && !live->is_patched &&
					  live->window.island)
		patch_window(changes, live, module->bias);
}

void code_changes_add(struct code_changes *changes, struct module *module,
		      struct code_memory *memory)
{
	module_read_code(module, memory);
	add_restorations(changes, module);
	add_patches(changes, module);
}
