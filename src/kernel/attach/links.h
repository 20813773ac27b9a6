/* Ties a program to places in files and in the kernel. */
#pragma once

#include "base/error.h"
#include "binary/elf_object.h"

struct attach_point {
	const struct object *object; /* NULL in the kernel */
	uint64_t location;	     /* in the file, or the kernel's address */
	uint64_t semaphore;
	uint64_t cookie;
	bool is_return;
	bool is_entry;
	char **refusal; /* its point's, which is set if it cannot be attached */
};

struct link {
	int fd;
	uint32_t pid;	       /* that it is for, or 0 */
	bool is_slow_to_close; /* to close */
	char *const *refusal;
};

struct links {
	struct link *items;
	size_t count;
	size_t kretprobe_count;
	unsigned pool_size;	/* of the next kretprobe, or 0 for the kernel's default */
	bool tracing_has_begun; /* tracing has begun, so a refusal is one process's, and an error */
};

/* If the kernel lacks that kind of probe, why, and what to do. */
struct error *probes_check_support(bool of_user);

/* Whether one link can probe many places, for all the threads of one process. */
bool probes_have_multi_links(void);

/* Returns the type of perf event that uprobes or kprobes have, or -1. */
int probe_perf_type(bool of_user);
/*
 * Probes an offset in this process's own program, with no effect. Returns a descriptor, or -1.
 * It takes no lock, so a child of several threads may call it.
 */
int probe_own_code(int type, uint64_t offset);

/* Sorts the sites, so that a call's exit is probed before its entry is. */
void attach_points_sort(struct attach_point *attach_points, size_t count);

/*
 * With a pid, a file's probes trap only in that process. Where one of a point's sites is refused,
 * none of them stays.
 */
struct error *links_add(struct links *links, int program_fd, bool is_multi,
			const struct attach_point *attach_points, size_t count, uint32_t pid);

/* The links' descriptors must have been closed. */
void links_destroy(struct links *links);

/* In the background, closes those whose processes have ended. */
void links_drop_ended(struct links *links);
