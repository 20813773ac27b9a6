/*
 * Who wrote each event, and what the scheduler did with them. A thread is known by its ids in its
 * own PID namespace, as contexts have them, and a task by the machine's, as the scheduler's fields
 * do. The two are joined where a trace shows that they are one.
 */
#pragma once

#include "analysis/meaning.h"

enum task_state { TASK_UNKNOWN, TASK_RUNNING, TASK_WAITING, TASK_BLOCKED, TASK_STATES };

struct task {
	int64_t tid; /* 0 for all idle CPUs */
	int64_t pid; /* or -1 */
	char comm[THREAD_NAME_SIZE + 1];
	struct thread *thread; /* or NULL */
	bool is_traced;	       /* an event shows that it was in the scope */
	bool has_ended;
	bool is_contained; /* it is still the thread that it was joined to in a container */
	enum task_state state;
	int64_t since;
	uint64_t spent[TASK_STATES];
	uint64_t switches;
	uint64_t unseen_returns; /* to a CPU that it was seen to leave */
};

struct thread {
	int64_t tid; /* these two are -1 if the trace lacks them */
	int64_t pid;
	uint32_t pid_ns; /* 0 for the machine's own */
	uint32_t named_ns;
	uint64_t latest; /* event's time */
	uint64_t events; /* that were asked for */
	bool is_traced;	 /* it has events other than the scheduler's */
	char procname[THREAD_NAME_SIZE + 1];
	struct task *task; /* or NULL */
	struct nest *nest; /* for pairs.c */
	void *own;	   /* for the user of this, and freed with it */
};

struct cpu_state {
	struct task *task; /* NULL if it is not known */
	struct task *left; /* the one before */
	int64_t since;
	unsigned interrupts;
	char interrupt[32]; /* the outermost, if it has a name */
};

enum { RECENT_THREADS = 256 };

struct tasks {
	const struct reader *reader;
	const struct meanings *meanings;
	struct thread *recent[RECENT_THREADS];
	struct map threads;
	struct map tasks;
	struct map cpus;
	int64_t start;
	bool is_scoped; /* it may lack some tasks' switches, so only the traced count */
};

/* What a scheduler's event changed. */
struct turn {
	struct task *leaving;
	struct task *coming;
	struct cpu_state *cpu;
};

void tasks_destroy(struct tasks *tasks);

struct thread *tasks_find_writer(struct tasks *tasks, const struct event *event);

static inline uint32_t plain_namespace(uint32_t pid_ns)
{
	return pid_ns == INITIAL_PID_NS ? 0 : pid_ns;
}

static inline struct thread *tasks_writer(struct tasks *tasks, const struct event *event)
{
	struct thread *thread = tasks->recent[(uint64_t)event->tid % RECENT_THREADS];
	return thread && thread->tid == event->tid && thread->named_ns == event->pid_ns &&
			       thread->pid == event->pid ?
		       thread :
		       tasks_find_writer(tasks, event);
}

/* For an event that has a sense. */
void tasks_take(struct tasks *tasks, const struct event *event, const struct meaning *meaning,
		struct thread *writer, struct turn *ret);
/* For an event of a task that is not known to be running. Gives whether it shows that it is. */
bool tasks_take_return(struct tasks *tasks, const struct event *event,
		       const struct meaning *meaning, struct task *task);
/* After a gap in the trace, in which anything may have happened. */
void tasks_forget(struct tasks *tasks, int64_t time);
/* Counts the states that tasks are in, up to a time. */
void tasks_settle(struct tasks *tasks, int64_t time);
/* The same at the end. It also gives every task a thread. */
void tasks_finish(struct tasks *tasks, int64_t time);

/* The same thread in another reading of the trace, or NULL. */
struct thread *tasks_twin(const struct tasks *tasks, const struct thread *thread);

/* Whether the trace has all that the scheduler did with it. */
bool thread_is_followed(const struct tasks *tasks, const struct thread *thread);

/* Its latest names, which may be empty. They hold for as long as it does. */
const char *thread_own_name(const struct tasks *tasks, const struct thread *thread);
const char *thread_process_name(const struct tasks *tasks, const struct thread *thread);
/* "worker[1200/1204]", safe for a terminal and for the caller to free. */
char *thread_title(const struct tasks *tasks, const struct thread *thread);
char *task_title(const struct tasks *tasks, const struct task *task);
