/*
 * The agent as it lies in a process's memory. The recorder copies it into a process itself, since
 * dlopen could deadlock in a stopped program, and does not exist in a static one.
 */
#pragma once

#include "base/text.h"
#include "record/patch/borrowed_thread.h"

struct agent_image {
	struct text bytes;  /* all its segments, as they lie in memory before relocation */
	size_t size;	    /* with the zeros that follow */
	size_t writable_at; /* the page at which its data begins */
	uint64_t entry;
	struct relocation *relocations;
	size_t relocation_count;
};

/* Reads the installed agent. The caller destroys `ret` after a failure too. */
struct error *agent_image_read(struct agent_image *ret);
void agent_image_destroy(struct agent_image *image);

/*
 * Returns the address at which the process of the thread `tid` has this very agent, preloaded or
 * copied in, or 0.
 */
uint64_t agent_image_find(const struct agent_image *image, pid_t tid);

/* Copies the agent into the borrowed thread's process, and stores its address in `ret`. */
struct error *agent_image_load(const struct agent_image *image, struct borrowed_thread *thread,
			       uint64_t *ret);

/* Maps zeroed memory in the borrowed thread's process, and stores its address in `ret`. */
struct error *borrowed_map(struct borrowed_thread *thread, size_t size, int protection,
			   uint64_t *ret);
