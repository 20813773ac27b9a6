/*
 * The eBPF programs of one tracer, and their attachment to the kernel. A hook is one program with
 * the place that it runs at. Sources generate programs and queue them here, and hooks_attach()
 * loads and attaches the queue. Only descriptors keep the programs attached, so none outlives
 * weft's processes.
 */
#pragma once

#include "base/string_map.h"
#include "bpf/loader.h"
#include "kernel/attach/call_table.h"
#include "kernel/attach/links.h"
#include "kernel/attach/scope.h"
#include "kernel/attach/tracepoint_links.h"
#include "rule/rule.h"

/* One program, and what it is to be attached to. */
struct hook {
	const char *title; /* what the program traces, for error messages */
	/*
	 * Where to store the reason if the kernel will not attach the program, so that tracing can
	 * go on without it. If this is NULL, that failure is an error.
	 */
	char **why_untraceable;
	/* The program writes no events, so none is lost if the kernel skips it. */
	bool records_nothing;
	struct program_image image;
	struct perf_event_attr event; /* the perf event to sample */
	/* These members serve a PROGRAM_TRACEPOINT. */
	struct {
		uint32_t id; /* the tracepoint's id in tracefs */
		/* The index of the first hook that has the same code. Only that hook is loaded. */
		uint32_t slot;
		uint16_t type; /* the type id of the tracepoint's event */
	} tracepoint;
	/* The instructions that a program for probes is attached to. The hook owns this array. */
	struct attach_point *attach_points;
	size_t attach_point_count;
	struct error *error; /* why loading failed, until hooks_attach() reports it */
	int program_fd;
};

/* All the programs of one tracer, with the state that their sources share. */
struct hooks {
	const struct running_kernel *kernel;
	const struct rules *rules;
	struct program_config config;
	struct kernel_scope scope;
	/*
	 * Only some CPUs or one cgroup are traced, so a task can stop being traced in the middle of
	 * a call.
	 */
	bool tasks_can_leave;

	struct hook *items;
	size_t count;
	size_t attached; /* the number of `items` that are attached; the rest are queued */
	/* Some program cannot wake the recorder, which must therefore poll the rings. */
	bool needs_polling;
	struct links links;
	/* Holds the uprobes if they are confined, and threads can inherit them. */
	struct uprobe_events uprobes;
	struct tracepoint_links tracepoints;
	/* Maps the code of each queued PROGRAM_TRACEPOINT to its slot plus 1. */
	struct string_map tracepoint_slots;
	bool has_user_probes;
	bool has_samples;
	bool records_switches; /* sched_switch is selected, and the recorder writes a trace */
	struct call_table calls;
	struct number_list owned_fds;	    /* the descriptors of the sources' own maps */
	const struct kernel_event **events; /* the events, by type id; the id 0 is unused */
	size_t event_count;
	int statedump_fd; /* the iterator program that dumps the state of tasks, or -1 */
	/* The type ids of the events that begin and end the state dump; 0 if not selected. */
	uint16_t statedump_bounds[2];
	/* The type id of the state dump's event for each disk; 0 if not selected. */
	uint16_t block_device_type;
};

/* Registers an event, and returns the type id for its records. Ids are consecutive from 1. */
uint16_t hooks_add_event_type(struct hooks *hooks, const struct kernel_event *event);

/*
 * Registers an event that is not part of a pair, and emits the code that filters it and then
 * records or counts it. The program must already have tested the scope, as scope_emit_prologue()
 * does.
 */
void hooks_emit_event(struct hooks *hooks, struct generator *gen, const struct kernel_event *event);

/* Returns the BTF id that describes a tracepoint's own arguments, or 0 if there is none. */
uint32_t raw_tracepoint_find(const struct running_kernel *kernel, const char *name);

/*
 * Finishes the generator's program, and queues it for the tracepoint `name`, whose own arguments
 * the program takes. The caller must set `title` in `hook`, and may set `why_untraceable` and
 * `records_nothing`.
 */
struct error *hooks_add_raw_tracepoint(struct hooks *hooks, struct generator *gen, const char *name,
				       struct hook hook);
/*
 * Ends the generator's program as hooks_emit_event() does, and queues it for the tracepoint with
 * this tracefs `id`. The program takes the record that tracefs describes. One call of
 * hooks_attach() must attach all such programs.
 */
struct error *hooks_add_tracepoint(struct hooks *hooks, struct generator *gen,
				   const struct kernel_event *event, uint32_t id, struct hook hook);

/* Finishes the generator's program, and queues it for the samples of `hook.event` on each CPU. */
struct error *hooks_add_sample(struct hooks *hooks, struct generator *gen, struct hook hook);
/*
 * Finishes the generator's program, and queues it for `hook.attach_points`. This takes ownership of
 * that array, whose points must be all in the kernel or all in files. With `shares_kernel_links`
 * they must all be fit for kprobe_multi_link().
 */
struct error *hooks_add_probes(struct hooks *hooks, struct generator *gen, struct hook hook,
			       bool shares_kernel_links);

/*
 * Returns whether uprobes are placed only in the processes in scope, which confinement.h then does.
 * That is not possible for a cgroup: the kernel cannot place a uprobe in a process at the moment
 * when it enters the cgroup, nor take an inherited one out of a process that leaves.
 */
static inline bool hooks_confine_uprobes(const struct hooks *hooks)
{
	return !hooks->scope.request.is_everyone;
}

/* Places all the uprobes in the process `pid`. `uprobes` must not be open. */
struct error *hooks_probe_process(struct hooks *hooks, uint32_t pid);

/* Loads all the queued programs in parallel, and only then attaches them, in order. */
struct error *hooks_attach(struct hooks *hooks);

/* Takes over a map's descriptor, which hooks_detach() closes. */
void hooks_own_fd(struct hooks *hooks, int fd);

/* Returns how often the kernel has skipped the programs that record events. */
uint64_t hooks_count_misses(const struct hooks *hooks);

/*
 * Returns how many of the links, which keep the programs attached, delay hooks_detach() because the
 * kernel waits for grace periods.
 */
size_t hooks_count_slow_links(const struct hooks *hooks);
/* Detaches and frees all the programs, and closes the call table and `owned_fds`. */
void hooks_detach(struct hooks *hooks);
