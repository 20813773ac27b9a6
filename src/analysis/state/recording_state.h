/*
 * Who wrote each event, and what the scheduler did with them. A thread is known by its ids in its
 * own PID namespace, as contexts have them, and a task by the machine's, as the scheduler's fields
 * do. The two are joined where a trace shows that they are one. All this is for one recording.
 */
#pragma once

#include <sys/param.h>

#include "analysis/common/type_info.h"
#include "analysis/state/covered_time.h"

enum task_state { TASK_UNKNOWN, TASK_RUNNING, TASK_WAITING, TASK_BLOCKED, TASK_STATES };

struct task {
	int64_t tid; /* 0 for all idle CPUs */
	int64_t pid; /* or -1 */
	char comm[THREAD_NAME_SIZE + 1];
	struct thread *thread; /* or NULL */
	bool is_traced;	       /* an event shows that it was in the scope */
	bool has_ended;
	bool is_exiting;
	bool was_asleep;      /* by the dump of the state, and no event has told more since */
	bool is_in_container; /* it is still the thread that it was joined to in a container */
	enum task_state state;
	int64_t since;
	uint64_t spent[TASK_STATES];
	uint64_t switches;
	/* It was first seen when it was woken, so it may have been running all along. */
	bool is_wait_presumed;
	uint64_t presumed_sleep;	 /* what that wake-up added to its blocked time */
	uint64_t unseen_returns;	 /* to a CPU that it was seen to leave */
	unsigned wake_kinds;		 /* a bit for each kind of wake-up in its present wait */
	bool is_sent_to_absent_cpu;	 /* by one of those, to a CPU that had shown no event */
	int64_t ran_on_absent_cpu_until; /* on such a CPU, or INT64_MIN */
	struct covered_time *covered; /* by all recordings of its boot, or NULL if there is one */
};

struct thread {
	int64_t tid; /* these two are -1 if the trace lacks them */
	int64_t pid;
	uint32_t pid_ns; /* 0 for the machine's own */
	uint32_t event_pid_ns;
	struct recording_state *recording;
	const struct schema *schema; /* of the trace in which it first wrote, or NULL */
	uint64_t last_event_time;    /* event's time */
	int64_t ended_at;	     /* when a thread with this id last exited, or INT64_MIN */
	uint64_t events;	     /* that were asked for */
	bool is_traced;		     /* it has events other than the scheduler's */
	char procname[THREAD_NAME_SIZE + 1];
	struct task *task;		/* or NULL */
	struct thread_nesting *nesting; /* for pairs.c */
	void *user_data;		/* for the user of this, and freed with it */
};

struct interrupt {
	enum wake_source source;
	char name[32]; /* of its handler, if it has one */
};

enum { INTERRUPT_DEPTH_MAX = 4 };

struct cpu_state {
	struct task *task;     /* NULL if it is not known */
	struct task *previous; /* the one before */
	int64_t since;
	int64_t previous_since; /* when that one came, or INT64_MIN if no switch showed that */
	unsigned interrupts;
	struct interrupt nested[INTERRUPT_DEPTH_MAX]; /* from the outermost */
};

enum { RECENT_THREADS = 256 };

struct recording_state {
	const struct reader *reader;
	const struct recording_info *info;
	struct thread *recent[RECENT_THREADS];
	struct map threads;
	struct map tasks;
	struct map cpus;
	struct map absent_cpus; /* the count of wake-ups onto each CPU that had shown no event */
	struct map ended_processes;
	struct map *covered_times; /* which the recordings share, or NULL */
	bool has_switches;
	bool has_wakeups;
	bool has_wakeup_targets; /* sched_wakeup, which names the CPU that a task is to run on */
	bool shows_deaths;	 /* of threads, by the kernel's events */
	bool has_interrupts;	 /* of every kind that could wake a thread */
	int64_t start;		 /* of the states that are known */
	bool is_scoped;		 /* it may lack some tasks' switches, so only the traced count */

	/* A story keeps these. */
	bool has_begun;
	struct pause_period period; /* it is over until the first event */
	int64_t clock_offset;
	int64_t first;
	int64_t last; /* event's time */
	int64_t end;
};

/* It points the meanings of the recording's event types at these tasks. */
void recording_state_init(struct recording_state *recording, struct type_infos *infos,
			  const struct recording_info *recording_info);
void recording_state_destroy(struct recording_state *recording);

struct task *recording_state_add_task(struct recording_state *recording, int64_t tid);
struct cpu_state *recording_state_add_cpu(struct recording_state *recording, int64_t number);

static inline struct task *recording_state_task(struct recording_state *recording, int64_t tid)
{
	struct task *task = map_get(&recording->tasks, tid);
	return task ? task : recording_state_add_task(recording, tid);
}

static inline struct cpu_state *recording_state_cpu(struct recording_state *recording,
						    int64_t number)
{
	struct cpu_state *cpu = map_get(&recording->cpus, number);
	return cpu ? cpu : recording_state_add_cpu(recording, number);
}

/* Whether a death at this time is a part of the killing that the recorder has noted, if any. */
bool recording_state_was_killed_at(const struct recording_state *recording, int64_t time);
/* The recording's end or, if it ended while it was paused, the time when it was stopped. */
int64_t recording_state_last_recorded(const struct recording_state *recording);

static inline void name_copy(char *name, size_t size, struct value text)
{
	size_t length = MIN(text.count, size - 1);
	memcpy(name, text.data, length);
	name[length] = '\0';
}

static inline void task_reset_times(struct task *task)
{
	memset(task->spent, 0, sizeof(task->spent));
	task->switches = task->unseen_returns = 0;
}
