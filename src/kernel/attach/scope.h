/*
 * Decides in the kernel which threads' events are recorded. Each thread has a bit, indexed by its
 * id in the initial PID namespace, which it inherits from its creator before it first runs. If the
 * scope is limited to a cgroup, that is tested at each event as well.
 */
#pragma once

#include <sys/types.h>

#include "base/map.h"
#include "base/units.h"
#include "bpf/generator.h"
#include "kernel/attach/running_kernel.h"

struct scope_request {
	bool is_everyone; /* the scope is every process that weft can see, except weft itself */
	/*
	 * Without `is_everyone`, the scope is these processes and their descendants. The ids are
	 * those of weft's PID namespace.
	 */
	const struct number_list *pids;
	/* The directory of a cgroup that the scope is further limited to, or NULL. */
	const char *cgroup_path;
	/* The line that names the cgroup, in the form of /proc/PID/cgroup. */
	const char *cgroup_line;
};

/* A thread's bit in the shared memory. Setting `bit` in `*word` puts the thread in scope. */
struct scope_bit {
	_Atomic uint64_t *word;
	uint64_t bit;
};

struct kernel_scope {
	const struct program_config *config;
	struct scope_request request;
	int task_list_fd; /* the iterator program that lists all tasks */
	/*
	 * How deeply weft's PID namespace is nested; 0 is the initial one. Set only with
	 * `is_everyone`.
	 */
	uint32_t own_level;
	uint64_t cgroup_id;		 /* the id of the cgroup that limits the scope, or 0 */
	struct fetch cgroup;		 /* leads from a task to its cgroup_subsys_state */
	struct fetch cgroup_id_of_state; /* leads from a cgroup_subsys_state to its cgroup's id */
	struct deref parent_state;	 /* leads from a cgroup_subsys_state to its parent */
};

/* Prepares the scope, which scope_seed() then fills. The caller destroys it after a failure too. */
struct error *scope_init(struct kernel_scope *scope, const struct running_kernel *kernel,
			 const struct program_config *config, const struct scope_request *request);
void scope_destroy(struct kernel_scope *scope);

/* Emits the program for the tracepoint task_newtask, which sets or clears the new task's bit. */
void scope_emit_inheritance(const struct kernel_scope *scope, struct generator *gen);
/*
 * Sets the bits of the existing threads that belong in the scope. The program from
 * scope_emit_inheritance() must already be attached.
 */
struct error *scope_seed(struct kernel_scope *scope);

/*
 * Adds to `threads` the id, in the initial namespace, of every thread that weft can see. Adds to
 * `processes` the id, in weft's namespace, of every process that has a thread with its bit set.
 */
struct error *scope_list(const struct kernel_scope *scope, struct map *threads,
			 struct map *processes);

/* Finds the scope bit of process `pid`, which must be a child of weft with only one thread. */
struct error *scope_find_bit(const struct kernel_scope *scope, pid_t pid, struct scope_bit *ret);

/*
 * Tells the programs which thread is the traced command. The command enters the scope only when it
 * is already running, so the context switch that put it on its CPU would be missing from the trace.
 * Call this before the command is woken for the last time, and that switch is recorded too.
 */
void scope_announce_command(const struct kernel_scope *scope, struct scope_bit thread_bit);
/*
 * Undoes scope_announce_command() if the command has entered the scope, since its id could later be
 * another task's.
 */
void scope_forget_command(const struct kernel_scope *scope);
/* Jumps to `is_command` if the task in R0 is the one given to scope_announce_command(). */
void scope_emit_command_test(struct generator *gen, label is_command);

/* Jumps to `inside` if the task in R0 is in scope. */
void scope_emit_task_test(const struct kernel_scope *scope, struct generator *gen, label inside);
/*
 * Jumps to `inside` if the thread whose id is in R0 is in scope. A program cannot find a thread's
 * cgroup from its id, so if the scope is limited to a cgroup, this tests the running task instead.
 */
void scope_emit_id_test(const struct kernel_scope *scope, struct generator *gen, label inside);

/*
 * Emits the usual start of a program. It exits unless the running task is in scope and its CPU is
 * being traced, and points the registers TASK and AREA to that task and to the CPU's memory.
 */
void scope_emit_prologue(const struct kernel_scope *scope, struct generator *gen);
/* Points the register TASK to the running task, and exits unless that task is in scope. */
void scope_emit_current_test(const struct kernel_scope *scope, struct generator *gen);

/*
 * Emits the start of an iterator program, which the kernel runs once for each task. The code points
 * the register TASK to that task, or exits if there are no more tasks.
 */
void emit_iterated_task(struct generator *gen);
/* Appends to the iterator's output the bytes at the address in R2. R3 holds their number. */
void emit_iterator_output(struct generator *gen);
/* Finishes and loads the generator's program as an iterator over tasks. */
struct error *iterator_load(const struct running_kernel *kernel, struct generator *gen, int *ret);
