/* Hands programs to the kernel. All that it makes ends with the descriptors that it gives. */
#pragma once

#include "bpf/generator.h"

enum program_kind {
	PROGRAM_RAW_TRACEPOINT, /* takes the tracepoint's own arguments */
	PROGRAM_TRACEPOINT,	/* takes the record that tracefs describes */
	PROGRAM_ITERATOR,
	PROGRAM_FUNCTION_EXIT, /* fexit */
	PROGRAM_SAMPLE,
	PROGRAM_PROBE,
	PROGRAM_MULTI_PROBE, /* for a link to many places in a file */
};

struct program_image {
	struct machine_code code;
	enum program_kind kind;
	bool is_sleepable;
	uint32_t target;   /* the kernel's BTF id of what it will be attached to, if the kind needs
			      one */
	int target_btf_fd; /* of the module that has the target, or 0 */
};

/* Ends the generator's program. The image's code must be destroyed after a failure too. */
struct error *program_image_make(struct generator *gen, enum program_kind kind, uint32_t target,
				 struct program_image *ret);
/* Any thread may do this. */
struct error *program_image_load(const struct program_image *image, int *ret);
/* Both at once. */
struct error *program_load(struct generator *gen, enum program_kind kind, uint32_t target,
			   int *ret);

/* Runs an iterator over all that it covers, and appends its output. */
struct error *program_iterate(int program_fd, struct text *out);

/* How often the kernel has not run it, because a program was running. */
uint64_t program_misses(int program_fd);

/* A map that has size bytes for any task that asks. */
struct error *task_storage_create(size_t size, int *ret);

/* 0 if this process may load a program that calls the helper, and otherwise an errno. */
int helper_check(enum bpf_func_id helper);

/* Linux 6.6 has this, and the headers may not. */
enum { ATTACH_UPROBE_MULTI = 48 };
