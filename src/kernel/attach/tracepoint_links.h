/*
 * Attaches programs to tracepoints through perf events, so that they get the record that tracefs
 * describes.
 *
 * Such an attachment is slow to remove, and thousands take minutes. So the tracepoints get only a
 * dispatcher of a few instructions, which jumps to the real program through a table. The kernel
 * empties that table when its descriptor is closed. That frees the real programs and their maps at
 * once, and leaves the dispatcher with nothing to do until it is detached.
 */
#pragma once

#include "base/units.h"
#include "bpf/generator.h"

/* A zeroed struct has no dispatcher yet, and may be destroyed. */
struct tracepoint_links {
	bool is_open; /* the two descriptors below have been set */
	int table_fd;
	int dispatcher_fd;
	/* The descriptor of each tracepoint's perf event, and of the dispatcher's link to it. */
	struct number_list events, links;
};

/* Creates the dispatcher, and an empty table of `slot_count` programs. */
struct error *tracepoint_links_open(struct tracepoint_links *tracepoints,
				    const struct program_config *config, uint32_t slot_count);
/* Puts a program in the table, which then keeps it loaded. */
struct error *tracepoint_links_set_program(struct tracepoint_links *tracepoints, uint32_t slot,
					   int program_fd);
/*
 * Makes the tracepoint with the tracefs `id` run the program in `slot`, which gets `type` from
 * tracepoint_emit_type(). `cpu` is any CPU that is online. Returns 0 or an errno.
 */
int tracepoint_links_add(struct tracepoint_links *tracepoints, uint32_t id, uint32_t slot,
			 uint16_t type, uint32_t cpu);
/* Emits code that sets FRAME_TYPE, so that tracepoints with equal fields can share a program. */
void tracepoint_emit_type(struct generator *gen);

/*
 * Returns how often a tracepoint was hit and the kernel did not run the dispatcher, because another
 * eBPF program was running on that CPU.
 */
uint64_t tracepoint_links_misses(const struct tracepoint_links *tracepoints);

/* Returns about how many slow closes tracepoint_links_destroy() waits for. */
size_t tracepoint_links_count_slow(const struct tracepoint_links *tracepoints, int tracefs_fd);
/*
 * Frees the table's programs. Detaches from a few tracepoints itself, and leaves many to the
 * process that detach_process.h describes.
 */
void tracepoint_links_destroy(struct tracepoint_links *tracepoints, int tracefs_fd);
