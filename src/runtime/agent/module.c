#include "runtime/agent/module.h"

#include "runtime/libweft/register_type.h"
#include "runtime/shm/raw_syscalls.h"

/* Stands for a window that is yet to be built. */
static struct live_window new_window;

static bool memory_has(struct code_memory *memory, struct code_write write)
{
	return code_memory_equals(memory, write.address, write.bytes, write.size);
}

bool module_read_code(struct module *module, struct code_memory *memory)
{
	bool any = false;
	for_each_window(live, module)
	{
		uint64_t bias = module->bias;
		bool has_island = live->window.island;
		live->is_patched = memory_has(memory, window_write(live, bias, true));
		live->island_is_patched = has_island &&
					  memory_has(memory, island_write(live, bias, true));
		live->is_foreign = (!live->is_patched &&
				    !memory_has(memory, window_write(live, bias, false))) ||
				   (has_island && !live->island_is_patched &&
				    !memory_has(memory, island_write(live, bias, false)));
		any |= live->is_patched;
	}
	return any;
}

/* Returns the first window of a batch that ends after `address`, or the end of its windows. */
static struct live_window *first_after(struct window_batch *batch, uint32_t address)
{
	size_t low = 0;
	for (size_t high = batch->count; low < high;) {
		size_t middle = low + (high - low) / 2;
		const struct code_window *window = &batch->windows[middle].window;
		if (window->start + window->size <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return batch->windows + low;
}

/* Returns whether the bytes after a window's patch, which stay in place, are still the file's. */
static bool has_original_rest(const struct module *module, struct code_memory *memory,
			      const struct code_window *window)
{
	// A host's spare bytes may hold an island, which is checked with its own window.
	unsigned from = window_patch_size(window);
	return window->size >= 2 * JUMP_SIZE ||
	       code_memory_equals(memory, module->bias + window->start + from, window->bytes + from,
				  window->size - from);
}

/* Returns the module's window that equals `window`, `&new_window`, or NULL if it cannot be had. */
static struct live_window *find_window(const struct module *module, struct code_memory *memory,
				       const struct code_window *window)
{
	struct live_window *found = &new_window;
	uint32_t end = window->start + window->size;
	bool hides_way_back = false;
	for (struct window_batch *batch = module->batches; batch; batch = batch->next) {
		for (struct live_window *live = first_after(batch, window->start);
		     live < batch->windows + batch->count && live->window.start < end; live++) {
			if (same_bytes(&live->window, window, sizeof(*window)))
				found = live;
			else if (live->users || live->is_patched)
				return NULL;
			// A thread could still be in the old trampoline, and jump back to its end.
			else
				hides_way_back |=
					window_address_of(&live->window, live->window.count) <
					window_address_of(window, window->count);
		}
	}
	if (hides_way_back)
		return NULL;
	if (found != &new_window)
		return !found->is_foreign && has_original_rest(module, memory, window) ? found :
											 NULL;
	bool is_original =
		code_memory_equals(memory, module->bias + window->start, window->bytes,
				   window->size) &&
		(!window->island || code_memory_equals(memory, module->bias + window->island,
						       window->island_bytes, JUMP_SIZE));
	return is_original ? found : NULL;
}

static void batch_free(struct window_batch *batch)
{
	if (batch->code)
		sys_unmap((void *)batch->code, batch->code_size);
	sys_unmap(batch, batch->size);
}

/* Fills in a batch that has room for the windows that are `&new_window` in `live`. */
static enum patch_refusal build_batch(const struct module *module, struct code_memory *memory,
				      struct window_batch *batch, const struct code_window *windows,
				      struct live_window **live)
{
	batch->code = code_memory_map_near(module->low, module->high, batch->code_size);
	struct code_buffer code = { sys_map(-1, batch->code_size, PROT_READ | PROT_WRITE),
				    batch->code, 0 };
	if (!code.bytes)
		return REFUSAL_NO_MEMORY;
	code_buffer_begin(&code);
	struct point *points = (struct point *)(batch->windows + batch->count);
	for (size_t i = 0, built = 0; built < batch->count; i++) {
		if (live[i] != &new_window)
			continue;
		struct live_window *fresh = &batch->windows[built++];
		fresh->window = windows[i];
		fresh->points = points;
		points += __builtin_popcount(windows[i].points);
		trampoline_build(&code, fresh, module->bias);
	}
	bool is_written = batch->code &&
			  code_memory_fill(memory, code.address, code.bytes, code.size);
	sys_unmap(code.bytes, batch->code_size);
	return is_written ? REFUSAL_NONE : batch->code ? REFUSAL_UNWRITABLE : REFUSAL_NO_MEMORY;
}

enum patch_refusal module_add_windows(struct module *module, struct code_memory *memory,
				      const struct code_window *windows, size_t count,
				      struct live_window **ret)
{
	module_read_code(module, memory);
	struct window_batch plan = { module->batches, sizeof(plan), .code_size = CODE_HEADER_SIZE };
	for (size_t i = 0; i < count; i++) {
		if ((ret[i] = find_window(module, memory, &windows[i])) != &new_window)
			continue;
		plan.count++;
		plan.size += sizeof(struct live_window) +
			     __builtin_popcount(windows[i].points) * sizeof(struct point);
		plan.code_size += trampoline_size_max(&windows[i]);
	}
	if (!plan.count)
		return REFUSAL_NONE;

	struct window_batch *batch = sys_map(-1, plan.size, PROT_READ | PROT_WRITE);
	if (batch)
		*batch = plan;
	enum patch_refusal refusal = batch ? build_batch(module, memory, batch, windows, ret) :
					     REFUSAL_NO_MEMORY;
	for (size_t i = 0, built = 0; i < count; i++)
		if (ret[i] == &new_window)
			ret[i] = refusal ? NULL : &batch->windows[built++];
	if (!refusal)
		module->batches = batch;
	else if (batch)
		batch_free(batch);
	return refusal;
}

void module_free_windows(struct module *module)
{
	while (module->batches) {
		struct window_batch *batch = module->batches;
		module->batches = batch->next;
		batch_free(batch);
	}
}
