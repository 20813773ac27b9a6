/*
 * The threads, tasks and CPUs of one recording, as they stand at the event that is being read.
 *
 * A thread and a task are two views of the same thing. A thread is known by its ids in its own PID
 * namespace, as events' contexts give them. A task is known by the machine's ids, as the
 * scheduler's fields give them. The two differ in a container, and are linked once the trace shows
 * that they are one. threads.h keeps the identities, and scheduler.h keeps the tasks' and CPUs'
 * states.
 *
 * Times are wall times, in nanoseconds since 1970, unless a comment says otherwise.
 */
#pragma once

#include <sys/param.h>

#include "analysis/common/type_info.h"
#include "analysis/state/covered_time.h"

/* A waiting task could run, and waits for a CPU. A blocked task sleeps until it is woken. */
enum task_state { TASK_UNKNOWN, TASK_RUNNING, TASK_WAITING, TASK_BLOCKED, TASK_STATES };

/* A thread as the scheduler's events name it, by the machine's ids, with its time in each state. */
struct task {
	int64_t tid; /* 0 for the idle tasks of all CPUs */
	int64_t pid; /* -1 if it is not known */
	char comm[THREAD_NAME_SIZE + 1];
	struct thread *thread; /* the thread that this task is linked to, or NULL */
	bool is_traced;	       /* an event shows that the task was in the recording's scope */
	bool has_ended;	       /* the task has left its CPU for the last time */
	bool is_exiting; /* the task has had its sched_process_exit, but not its last switch */
	/* The state dump showed the task asleep, and no event has shown more since. */
	bool was_asleep;
	/*
	 * The task is linked to a thread in a container and has not ended. So an event that has the
	 * task's machine ids belongs to that thread.
	 */
	bool is_in_container;
	enum task_state state;
	int64_t since;		     /* when the task entered `state` */
	uint64_t spent[TASK_STATES]; /* nanoseconds in each state, up to `since` */
	uint64_t switches;	     /* how often the task has left a CPU */
	/* The task was first seen at a wake-up, so it may really have been running all along. */
	bool is_wait_presumed;
	/*
	 * The nanoseconds of blocked time that the first wake-up added. They become unknown time if
	 * the task turns out to have been running.
	 */
	uint64_t presumed_sleep;
	/* How often the task came back to a CPU by a context switch that the trace lacks. */
	uint64_t missed_switch_ins;
	/*
	 * The kinds of wake-up event seen during the task's present wait for a CPU, as bits of enum
	 * event_kind. A repeated kind shows that the task has run in between.
	 */
	unsigned wake_kinds;
	/* A wake-up in the present wait named a CPU of which the recording had shown no event. */
	bool is_sent_to_absent_cpu;
	/* When the task was last found to have run on a CPU that has no events, or INT64_MIN. */
	int64_t ran_on_absent_cpu_until;
	/*
	 * The intervals that any recording of this boot has already added to the task's `spent`, so
	 * that none counts twice. It is NULL unless several recordings of the boot have context
	 * switches.
	 */
	struct covered_time *covered;
};

/* A thread as events' contexts name it, by its ids in its own PID namespace. */
struct thread {
	int64_t tid; /* -1 if the trace lacks it; the struct then stands for the whole process */
	int64_t pid; /* -1 if the trace lacks it */
	uint32_t pid_ns;       /* 0 for the machine's own namespace */
	uint32_t event_pid_ns; /* `pid_ns` as the events state it, before normalise_pid_ns() */
	struct recording_state *recording;
	const struct schema *schema; /* the metadata of its first event's trace, or NULL */
	uint64_t last_event_time; /* the time of the thread's latest event, by the trace's clock */
	int64_t ended_at; /* when a thread with this id last exited or called exec, or INT64_MIN */
	uint64_t events;  /* how many of the thread's events the query selected */
	/*
	 * The thread has events other than the scheduler's and the state dump's, so it was in the
	 * recording's scope.
	 */
	bool is_traced;
	/* The thread's name from the `procname` context, or empty. */
	char procname[THREAD_NAME_SIZE + 1];
	struct task *task;		/* the task that this thread is linked to, or NULL */
	struct thread_nesting *nesting; /* the thread's open and recent pairs, private to pairs.c */
	void *user_data; /* for the analysis that reads the trace; freed with the thread */
};

/* A hard or soft interrupt that a CPU is handling. */
struct interrupt {
	enum wake_source source;
	char name[32]; /* the handler's name, or empty */
};

enum { INTERRUPT_DEPTH_MAX = 4 };

struct cpu_state {
	struct task *task;     /* the running task, or NULL if it is not known */
	struct task *previous; /* the task that ran before `task`, or NULL */
	int64_t since;	       /* when `task` got the CPU */
	/* When `previous` got the CPU, or INT64_MIN if no switch showed that. */
	int64_t previous_since;
	/* The depth of nested interrupts, which may exceed INTERRUPT_DEPTH_MAX. */
	unsigned interrupts;
	/* The interrupts in progress, outermost first. */
	struct interrupt nested[INTERRUPT_DEPTH_MAX];
};

enum { RECENT_THREADS = 256 };

struct recording_state {
	const struct reader *reader;
	const struct recording_info *info;
	struct thread *recent[RECENT_THREADS]; /* a cache of `threads`, by tid modulo its size */
	struct map threads;		       /* each struct thread, by PID namespace and id */
	struct map tasks;		       /* each struct task, by the machine's thread id */
	struct map cpus;		       /* each struct cpu_state, by CPU number */
	/* For each CPU number, how many tasks were woken onto that CPU before it had any event. */
	struct map absent_cpus;
	/*
	 * When each process last called exec and last exited, as a struct process_ends. The key is
	 * the process's PID namespace and id.
	 */
	struct map ended_processes;
	struct map *covered_times; /* the tasks' `covered` sets, which recordings share, or NULL */
	bool has_switches;
	bool has_wakeups; /* the recording has sched_waking or sched_wakeup */
	/* The recording has sched_wakeup, which names the CPU that a task will run on. */
	bool has_wakeup_targets;
	bool shows_deaths; /* the recording has kernel events that show when threads end */
	/* The recording has the events of every kind of interrupt that can wake a thread. */
	bool has_interrupts;
	/*
	 * The time from which tasks' and CPUs' states are known: the recording's beginning, or the
	 * end of its latest pause or gap.
	 */
	int64_t start;
	/*
	 * The recording may lack the switches of some tasks, so only the times of tasks that are
	 * known to be traced count.
	 */
	bool is_scoped;

	/*
	 * The recording's first event has been read. This member and those below are updated by
	 * trace_state.c.
	 */
	bool has_begun;
	/*
	 * The pause, or the time between pauses, that the latest event is in. Before the first
	 * event it is a period that has ended.
	 */
	struct pause_period period;
	int64_t clock_offset; /* wall time less the time by the trace's clock */
	/*
	 * The first event's time. If --begin cuts into the traces, it is instead the window's
	 * start, or the recording's beginning if that is later.
	 */
	int64_t first;
	int64_t last; /* the latest event's time */
	int64_t end;  /* the end of the recording or of the window, once reading has finished */
};

/*
 * Initialises `recording` with no threads, and points the struct type_info of each of the
 * recording's event types at `recording`, which must therefore stay at its address.
 */
void recording_state_init(struct recording_state *recording, struct type_infos *infos,
			  const struct recording_info *recording_info);
void recording_state_destroy(struct recording_state *recording);

/*
 * The slow paths of the two inline functions below, which add a task or a CPU that is not yet
 * known.
 */
struct task *recording_state_add_task(struct recording_state *recording, int64_t tid);
struct cpu_state *recording_state_add_cpu(struct recording_state *recording, int64_t number);

/* Returns the task with the machine's thread id `tid`, adding it if it is new. */
static inline struct task *recording_state_task(struct recording_state *recording, int64_t tid)
{
	struct task *task = map_get(&recording->tasks, tid);
	return task ? task : recording_state_add_task(recording, tid);
}

/* Returns the state of the CPU with this number, adding it if it is new. */
static inline struct cpu_state *recording_state_cpu(struct recording_state *recording,
						    int64_t number)
{
	struct cpu_state *cpu = map_get(&recording->cpus, number);
	return cpu ? cpu : recording_state_add_cpu(recording, number);
}

/*
 * Returns whether a thread that died at `time` died in the killing that ended the recording, as by
 * Ctrl-C or a crash. It is false if the recorder noted no such killing.
 */
bool recording_state_was_killed_at(const struct recording_state *recording, int64_t time);
/* Returns the recording's end or, if it ended while it was paused, the start of that pause. */
int64_t recording_state_last_recorded(const struct recording_state *recording);

/* Copies a string field into the buffer `name` of `size` bytes, truncating it and adding a NUL. */
static inline void name_copy(char *name, size_t size, struct field_value text)
{
	size_t length = MIN(text.count, size - 1);
	memcpy(name, text.data, length);
	name[length] = '\0';
}

static inline void task_reset_times(struct task *task)
{
	memset(task->spent, 0, sizeof(task->spent));
	task->switches = task->missed_switch_ins = 0;
}
