/*
 * Defines uprobes in tracefs. A definition has a name and any number of probes. It does nothing
 * until it is opened as a perf event, but it lasts until somebody removes it.
 *
 * The kernel refuses to remove only the last probe of a definition that is open. It frees the other
 * probes while they are still in use, which corrupts its memory. So this module never asks for a
 * removal until it has read the kernel's own count of the definition's perf events.
 */
#pragma once

#include "bpf/generator.h"
#include "kernel/attach/attach_point.h"
#include "kernel/attach/running_kernel.h"

struct uprobe_definitions {
	int tracefs_fd; /* a mount of tracefs that can be written */
	int check_fd;	/* the program that tells whether a definition is unused */
};

/*
 * Returns false, and leaves nothing to close, if this process cannot make and remove definitions.
 * Otherwise it also removes those that a killed recorder left.
 */
bool uprobe_definitions_open(struct uprobe_definitions *definitions,
			     const struct running_kernel *kernel,
			     const struct program_config *config);
/* Removes all of weft's definitions that are not open, and closes `definitions`. */
void uprobe_definitions_close(struct uprobe_definitions *definitions);

/*
 * Makes one definition of attach points that are all return probes or all not, and that are all at
 * different places. Returns the id by which perf opens it, or 0 with errno set. Other recorders may
 * remove the definition once `*ret_lock_fd` is closed, so the caller must open it first.
 */
uint32_t uprobe_definitions_add(const struct uprobe_definitions *definitions,
				const struct attach_point *attach_points, size_t count,
				int *ret_lock_fd);
