/* Decides whether probes in files can be patched into the code, and finds their points. */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/probe_site.h"

/* One file's plan, as a catalog keeps it. */
struct file_plan {
	struct elf_object *object;
	const char *refusal; /* why nothing in the file can be patched, or NULL */
	struct patch_plan plan;
};

/*
 * Returns the plan of a file, and makes it at the first call. All the catalog's sites must have
 * been listed by then, since some need windows of their own.
 */
const struct file_plan *catalog_file_plan(struct kernel_catalog *catalog,
					  struct elf_object *object);

/* Sets the probe's `is_patched` and `points`, or else its `why_unpatched`. */
void probe_try_patching(struct kernel_catalog *catalog, struct probe *probe);

/* Returns whether a window of the patched `probe` has one of the addresses that are keys of
 * `traps`. */
bool probe_patches_any(struct kernel_catalog *catalog, const struct probe *probe,
		       const struct map *traps);

/* Undoes probe_try_patching(), for this reason. */
void probe_give_up_patching(struct probe *probe, const char *reason);

/* Returns the key of an address in a file, for a map such as `traps` above. */
static inline uint64_t code_key(const struct elf_object *object, uint64_t address)
{
	return (uint64_t)object->fd << 40 ^ address;
}
