/*
 * Decides in the kernel whose events are recorded. Each thread has a bit, by its id in the initial
 * namespace, which it gets from its creator before it first runs. A cgroup is tested at each event.
 */
#pragma once

#include <sys/types.h>

#include "base/map.h"
#include "base/units.h"
#include "bpf/generator.h"
#include "kernel/attach/running_kernel.h"

struct scope_request {
	bool is_everyone;	    /* that this process can see, but for itself */
	const struct numbers *pids; /* otherwise these, in our numbering, and their descendants */
	const char *cgroup_path;    /* narrows either; may be NULL */
	const char *cgroup_line;    /* as in /proc/PID/cgroup */
};

/* Setting the bit puts a thread in scope. */
struct scope_gate {
	_Atomic uint64_t *word;
	uint64_t bit;
};

struct kernel_scope {
	const struct program_environment *environment;
	struct scope_request request;
	int task_list_fd;
	uint32_t own_level;  /* of our PID namespace */
	uint64_t cgroup_id;  /* or 0 */
	struct fetch cgroup; /* from a task to its cgroup's own state */
	struct fetch cgroup_id_of_state;
	struct deref parent_state;
};

/* The scope must be destroyed after a failure too. */
struct error *scope_init(struct kernel_scope *scope, const struct running_kernel *kernel,
			 const struct program_environment *environment,
			 const struct scope_request *request);
void scope_destroy(struct kernel_scope *scope);

/* The program for the tracepoint task_newtask. It must be attached before scope_seed(). */
void scope_emit_inheritance(const struct kernel_scope *scope, struct generator *gen,
			    bool reports_processes);
struct error *scope_seed(struct kernel_scope *scope);

/* Adds the ids of all threads that we can see, and our ids of the processes among them that have
 * their bits. */
struct error *scope_list(const struct kernel_scope *scope, struct map *threads,
			 struct map *processes);

/* For a child of ours that has one thread. */
struct error *scope_find_bit(const struct kernel_scope *scope, pid_t pid, struct scope_gate *ret);

/*
 * A COMMAND enters the scope while it is running. So that a trace has the switch that put it on its
 * CPU, the COMMAND is announced before it is woken for the last time. Once it has opened its gate,
 * scope_forget_command() withdraws that, since its id could later be another task's.
 */
void scope_announce_command(const struct kernel_scope *scope, struct scope_gate thread_bit);
void scope_forget_command(const struct kernel_scope *scope);
/* Jumps if the task in R0 is the announced COMMAND. */
void scope_emit_command_test(struct generator *gen, label is_command);

/* Jump if the task in R0, or the thread whose id is in R0, is in scope. */
void scope_emit_task_test(const struct kernel_scope *scope, struct generator *gen, label inside);
void scope_emit_id_test(const struct kernel_scope *scope, struct generator *gen, label inside);

/* Sets TASK to the current one and AREA, or leaves. */
void scope_emit_prologue(const struct kernel_scope *scope, struct generator *gen);
/* Its first half, which leaves out the CPU. */
void scope_emit_current_test(const struct kernel_scope *scope, struct generator *gen);

/* For an iterator over tasks: sets TASK, or leaves at the end. */
void emit_iterated_task(struct generator *gen);
/* Gives its reader the R3 bytes at R2. */
void emit_iterator_output(struct generator *gen);
struct error *iterator_load(const struct running_kernel *kernel, struct generator *gen, int *ret);
