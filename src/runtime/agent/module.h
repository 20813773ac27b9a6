/*
 * A module is one loaded file that some session probes. It has the trampolines of every window that
 * was ever wanted in it. They stay until the file is unloaded, since a thread may be in one, and a
 * later session uses them again. Only the holder of the lock in modules.c may use a module.
 */
#pragma once

#include "runtime/agent/code_memory.h"
#include "runtime/agent/trampoline.h"

/* The windows that were new to a module at one time, sorted by address. */
struct window_batch {
	struct window_batch *next;
	size_t size;   /* the bytes that the batch and its points take */
	uint64_t code; /* the address of the trampolines */
	size_t code_size;
	size_t count;
	struct live_window windows[];
};

struct module {
	struct mapping_entry file; /* the file's inode and build ID */
	struct module *next;
	uint64_t bias;	    /* what the process adds to the file's addresses */
	uint64_t low, high; /* the file's extent in the process */
	bool is_mapped;	    /* the latest look at the process's mappings found it */
	bool is_new;	    /* the look before that did not */
	struct window_batch *batches;
	struct placement *placements;
};

#define for_each_window(name, module)                                                    \
	for (struct window_batch *batch = (module)->batches; batch; batch = batch->next) \
		for (struct live_window * (name) = batch->windows;                       \
		     (name) < batch->windows + batch->count; (name)++)

/*
 * Sets `ret[i]` to the module's live window for each of the `count` sorted `windows`, and builds
 * the trampolines of new ones. A window whose code is not as its file has it gets NULL. Returns why
 * no new window could be added, or REFUSAL_NONE.
 */
enum patch_refusal module_add_windows(struct module *module, struct code_memory *memory,
				      const struct code_window *windows, size_t count,
				      struct live_window **ret);

/* Finds out which of the module's windows are patched, and returns whether any is. */
bool module_read_code(struct module *module, struct code_memory *memory);

/* Unmaps the module's trampolines, once its file has been unloaded. */
void module_free_windows(struct module *module);
