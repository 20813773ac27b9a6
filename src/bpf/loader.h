/*
 * Loads eBPF programs into the kernel. Nothing is pinned, so whatever this module creates is gone
 * once the descriptors that it returns are closed.
 */
#pragma once

#include "bpf/generator.h"

enum program_kind {
	PROGRAM_RAW_TRACEPOINT, /* a tp_btf program, which takes the tracepoint's own arguments */
	PROGRAM_TRACEPOINT,	/* takes the tracepoint's record, as tracefs describes it */
	PROGRAM_ITERATOR,	/* runs once for each task, when program_iterate() is called */
	PROGRAM_CALLED,		/* runs in the thread that calls program_call() */
	PROGRAM_FUNCTION_EXIT,	/* an fexit program, which runs when a kernel function returns */
	PROGRAM_SAMPLE,		/* runs when a perf event takes a sample */
	PROGRAM_PROBE,		/* a kprobe or uprobe, with a link for each attach point */
	PROGRAM_MULTI_UPROBE,	/* uprobes, with one link for many attach points in a file */
	PROGRAM_MULTI_KPROBE,	/* kprobes, with one link for many functions */
};

/* A program that has been assembled and is ready to load. */
struct program_image {
	struct machine_code code;
	enum program_kind kind;
	bool is_sleepable;
	/* The BTF id of what the program will be attached to, if its kind needs one. */
	uint32_t target;
	/* A descriptor for the BTF of the kernel module that has `target`, or 0. */
	int target_btf_fd;
};

/*
 * Assembles the generator's program into `ret`. `target` is as in struct program_image. The caller
 * destroys `ret->code` after a failure too.
 */
struct error *program_image_make(struct generator *gen, enum program_kind kind, uint32_t target,
				 struct program_image *ret);
/* Loads the program, and sets `ret` to its descriptor. Any thread may call this. */
struct error *program_image_load(const struct program_image *image, int *ret);
/* Finishes the generator's program, loads it, and sets `ret` to its descriptor. */
struct error *program_load(struct generator *gen, enum program_kind kind, uint32_t target,
			   int *ret);

/* Loads a program that does nothing, to try a feature with. Returns its descriptor, or -1. */
int program_load_empty(enum program_kind kind);

/* Runs an iterator program over all tasks, and appends what it writes to `out`. */
struct error *program_iterate(int program_fd, struct text *out);

/* Runs a PROGRAM_CALLED with `count` arguments. Returns the program's result, or -1. */
int program_call(int program_fd, const uint64_t *arguments, size_t count);

/* Returns how often the kernel has skipped the program because a program was already running. */
uint64_t program_misses(int program_fd);

/*
 * Creates a map in which a program can keep `size` bytes for each task, and sets `ret` to its
 * descriptor.
 */
struct error *task_storage_create(size_t size, int *ret);

/* Returns 0 if this process may load a program that calls `helper`, and otherwise an errno. */
int helper_check(enum bpf_func_id helper);

/* BPF_TRACE_UPROBE_MULTI of Linux 6.6, which the system's headers may lack. */
enum { ATTACH_UPROBE_MULTI = 48 };
