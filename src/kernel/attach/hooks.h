/* A session's programs in the kernel. Each lives by descriptors alone, so none outlives us. */
#pragma once

#include "bpf/loader.h"
#include "kernel/attach/call_table.h"
#include "kernel/attach/links.h"
#include "kernel/attach/scope.h"
#include "rule/rule.h"

struct hook {
	const char *title;    /* of what it traces */
	char **refusal;	      /* is set if it alone cannot be attached; if NULL, that is an error */
	bool records_nothing; /* so no event is lost when the kernel skips it */
	struct program_image image;
	struct perf_event_attr event;	    /* a tracepoint, or what is sampled */
	struct attach_point *attach_points; /* its own, if it is for probes */
	size_t attach_point_count;
	struct error *error;
	int program_fd;
};

struct hooks {
	const struct running_kernel *kernel;
	const struct rules *rules;
	struct program_environment environment;
	struct kernel_scope scope;
	bool tasks_can_leave; /* by going to another CPU or cgroup */

	struct hook *items;
	size_t count;
	size_t attached;
	bool has_quiet;
	struct links links;
	bool has_user_probes;
	bool has_exited_leader; /* a process does, and the kernel knows it by its first thread */
	bool has_samples;
	bool records_switches;
	struct call_table calls;
	struct numbers owned_fds;	    /* descriptors of the sources' own maps */
	const struct kernel_event **events; /* by their records' types */
	size_t event_count;
	int statedump_fd;	      /* an iterator, or -1 */
	uint16_t statedump_bounds[2]; /* the types that come before and after its output, or 0 */
	uint16_t block_device_type;   /* of the state's records of disks, or 0 */
};

/* Each call gives the next type. */
uint16_t hooks_add_event_type(struct hooks *hooks, const struct kernel_event *event);

/* The rest of a program for an event that is no pair's: its type, filters and record. */
void hooks_emit_event(struct hooks *hooks, struct generator *gen, const struct kernel_event *event);

/* The BTF id that a tracepoint's own arguments are described by, or 0. */
uint32_t raw_tracepoint_find(const struct running_kernel *kernel, const char *name);

/* These end a program, and queue it. The hook has a title, and may have a refusal. */
struct error *hooks_add_raw_tracepoint(struct hooks *hooks, struct generator *gen, const char *name,
				       struct hook hook);
struct error *hooks_add_tracepoint(struct hooks *hooks, struct generator *gen, uint32_t id,
				   struct hook hook);

struct error *hooks_add_sample(struct hooks *hooks, struct generator *gen, struct hook hook);
struct error *hooks_add_probes(struct hooks *hooks, struct generator *gen, struct hook hook);

/* With -p, probes in files are placed for one process at a time, so that no other takes their
 * traps. */
static inline bool hooks_probe_by_process(const struct hooks *hooks)
{
	return hooks->scope.request.pids->count && !hooks->has_exited_leader;
}

struct error *hooks_probe_process(struct hooks *hooks, uint32_t pid);

/* Loads all that are queued, at once, and only then attaches them in order. */
struct error *hooks_attach(struct hooks *hooks);

/* Takes the descriptor. */
void hooks_own_fd(struct hooks *hooks, int fd);

size_t hooks_count_slow(const struct hooks *hooks);
void hooks_detach(struct hooks *hooks);
