/* What a trace's event types mean: which are halves of pairs, and which tell of the scheduler. */
#pragma once

#include "ctf/reader.h"

enum pair_kind { PAIR_SPAN, PAIR_SYSCALL, PAIR_FUNCTION, PAIR_CHOSEN, PAIR_INSTRUMENTED };

extern const char *const pair_kind_names[];

/* Of the halves that were asked for, and are in no instance. */
struct strays {
	uint64_t unended;
	uint64_t unbegun;
	uint64_t doubtful; /* pairs, around a loss */
};

/* One for each name, however many traces have it. */
struct pair_type {
	char *name;
	enum pair_kind kind;
	size_t index;
	bool has_exits;
	bool has_key; /* of a chosen one, which is otherwise matched by thread */
	struct strays strays;
	void *own; /* for the user of this */
};

/* Two plain events that a user has made a pair of. */
struct chosen_pair {
	char *start;
	char *end;
	const char *key; /* or NULL */
};

struct chosen_pairs {
	struct chosen_pair *items;
	size_t count;
	const char *key; /* for those that have none */
};

enum sense {
	SENSE_NONE,
	SENSE_SWITCH,
	SENSE_WAKING,
	SENSE_WOKEN,
	SENSE_WOKEN_NEW,
	SENSE_FORK,
	SENSE_EXIT,
	SENSE_ALIVE, /* at the start of the trace */
	SENSE_INTERRUPT,
	SENSE_INTERRUPT_OVER,
	SENSE_SAMPLE,
};

/* The fields of the scheduler's events. Each task's tid, comm and prio are in a row. */
enum slot {
	SLOT_TID,
	SLOT_COMM,
	SLOT_PRIO,
	SLOT_PID,
	SLOT_STATE,
	SLOT_TARGET_CPU,
	SLOT_NEXT_TID,
	SLOT_NEXT_COMM,
	SLOT_NEXT_PRIO,
	SLOTS
};

/* Of sched_switch's prev_state. Higher bits say that it was preempted. */
enum { STATES_ASLEEP = 0xff, STATES_DEAD = 0x30 };

/* The ints are indexes of fields, or -1. */
struct meaning {
	struct pair_type *begins;
	struct pair_type *ends;
	int begin_key;
	int end_key;
	int duration;
	int ret;
	bool is_signed_ret;
	bool is_schedulers; /* or of the state: its thread need not be traced, or even running */
	enum sense sense;
	int slots[SLOTS];
};

struct meanings {
	const struct reader *reader;
	bool keeps_mangling;
	struct map by_name;   /* the pairs */
	struct map functions; /* those of -finstrument-functions, by their code's name or address */
	struct meaning *of_type;
	struct pair_type **pairs;
	size_t pair_count;
	bool has_switches;
	bool has_wakes;
	bool has_syscalls; /* and their exits */
};

/* It fails only for a chosen pair, and must be destroyed then too. */
struct error *meanings_init(struct meanings *meanings, const struct reader *reader,
			    const struct chosen_pairs *chosen, bool keeps_mangling);
void meanings_destroy(struct meanings *meanings);

/* The halves of -finstrument-functions mean one pair for all functions. This gives that of an
 * event's own. */
struct pair_type *meanings_find_function(struct meanings *meanings, const struct event *event);

static inline int64_t slot_number(const struct meaning *meaning, const struct event *event,
				  enum slot slot, int64_t otherwise)
{
	return meaning->slots[slot] < 0 ? otherwise :
					  (int64_t)event->values[meaning->slots[slot]].number;
}

static inline struct value slot_text(const struct meaning *meaning, const struct event *event,
				     enum slot slot)
{
	return meaning->slots[slot] < 0 ? (struct value){ .data = "" } :
					  event->values[meaning->slots[slot]];
}

/* "read", of the pair syscall_read. */
const char *pair_call_name(const struct pair_type *pair);
