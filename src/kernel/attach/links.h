/*
 * Attaches programs to kprobes and uprobes, and holds the links of all a tracer's programs. A link
 * is the descriptor that keeps a program attached.
 */
#pragma once

#include "base/error.h"
#include "kernel/attach/uprobe_events.h"

struct link {
	int fd;
	uint32_t pid;	       /* the process that the link is confined to, or 0 */
	bool is_slow_to_close; /* closing the link waits for the kernel's grace periods */
	/*
	 * Points to the event site's `why_untraceable`, or is NULL. The link is closed if the site
	 * turns out to be untraceable.
	 */
	char *const *why_untraceable;
	/*
	 * The link is for the entries of many kernel functions, and has its own count of misses. A
	 * missed return is counted by its call's row instead.
	 */
	bool counts_misses;
};

struct links {
	struct link *items;
	size_t count;
	size_t kretprobe_count;
	/*
	 * How many calls in progress the next kretprobe can follow, or 0 for the kernel's default.
	 */
	unsigned pool_size;
	/*
	 * Tracing has begun, so a probe that the kernel refuses in one process is an error, and no
	 * longer makes its event site untraceable.
	 */
	bool tracing_has_begun;
};

/* How a program is attached to attach points, and in which processes. */
struct link_target {
	int program_fd;
	/*
	 * The program was loaded as PROGRAM_MULTI_UPROBE or PROGRAM_MULTI_KPROBE, so that one link
	 * can hold many probes.
	 */
	bool is_multi;
	uint32_t pid; /* the only process in which uprobes trap, or 0 for all */
	/* If this is not NULL, the uprobes are added to it, so that threads can be given them. */
	struct uprobe_events *events;
};

/* Returns an error with advice if the kernel lacks uprobes (with `of_user`) or kprobes. */
struct error *probes_check_support(bool of_user);

/*
 * Returns whether the kernel can attach many uprobes with one link, and can confine such a link to
 * a whole process and not just to one of its threads.
 */
bool probes_have_multi_links(void);

/* Returns the perf event type of uprobes (with `of_user`) or kprobes, or -1 if there is none. */
int probe_perf_type(bool of_user);
/*
 * Places a uprobe that runs no program at `offset` in this process's executable. `type` comes from
 * probe_perf_type(). Returns a descriptor, or -1. It takes no lock, so the child of a process with
 * several threads may call it.
 */
int probe_own_code(int type, uint64_t offset);

/*
 * Sorts attach points for links_add(). Exits come before entries, so that no entry is seen without
 * its exit, and points that can share a link are adjacent.
 */
void attach_points_sort(struct attach_point *attach_points, size_t count);

/*
 * Attaches a program to sorted attach points. If the kernel refuses an attach point, this stores
 * the reason in its event site and closes the links that serve only that site.
 */
struct error *links_add(struct links *links, const struct link_target *target,
			const struct attach_point *attach_points, size_t count);
/* Attaches a PROGRAM_PROBE to the entry of a kernel function. Returns whether that succeeded. */
bool links_add_kprobe(struct links *links, int program_fd, const char *function);

/*
 * Frees `items`, and removes weft's unused kretprobe definitions from tracefs. The caller closes
 * the links first.
 */
void links_destroy(struct links *links);

/* Closes, in a background thread, the links whose processes have ended. */
void links_drop_ended(struct links *links);
