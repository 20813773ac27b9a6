/* What a trace's event types mean: which are halves of pairs, and which tell of the scheduler. */
#pragma once

#include "base/string_map.h"
#include "ctf/read/recordings.h"
#include "event/wake_source.h"

enum pair_kind { PAIR_SPAN, PAIR_SYSCALL, PAIR_FUNCTION, PAIR_CUSTOM, PAIR_INSTRUMENTED };

extern const char *const pair_kind_names[];

/* Of the halves that were asked for, and are in no instance. */
struct unmatched_counts {
	uint64_t without_end;
	uint64_t without_start;
	uint64_t across_losses; /* pairs, around a loss */
	uint64_t ambiguous;	/* of the unbegun: ends that either of two starts could have had */
};

/* One for each name, however many traces have it. */
struct pair_type {
	char *name;
	enum pair_kind kind;
	size_t index;
	bool has_exits;	    /* the traces declare its exit */
	bool is_entry_only; /* they do not, and have shown that it was not being recorded */
	bool has_key;	    /* of a chosen one, which is otherwise matched by thread */
	size_t open_count;  /* of a chosen one */
	struct unmatched_counts unmatched;
	void *user_data; /* for the user of this */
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

enum event_kind {
	EVENT_KIND_NONE,
	EVENT_KIND_SWITCH,
	EVENT_KIND_WAKING,
	EVENT_KIND_WAKEUP,
	EVENT_KIND_WAKEUP_NEW,
	EVENT_KIND_FORK,
	EVENT_KIND_EXIT,
	EVENT_KIND_EXEC,
	EVENT_KIND_EXIT_CALL,	    /* the system call that ends a thread */
	EVENT_KIND_EXIT_GROUP_CALL, /* the one that ends a process */
	EVENT_KIND_STATEDUMP,	    /* at the start of the trace */
	EVENT_KIND_INTERRUPT_ENTRY,
	EVENT_KIND_INTERRUPT_EXIT,
	EVENT_KIND_SAMPLE,
};

/* The fields of the scheduler's events. Each task's tid, comm and prio are in a row. */
enum sched_field {
	SCHED_FIELD_TID,
	SCHED_FIELD_COMM,
	SCHED_FIELD_PRIO,
	SCHED_FIELD_PID,
	SCHED_FIELD_STATE,
	SCHED_FIELD_TARGET_CPU,
	SCHED_FIELD_NEXT_TID,
	SCHED_FIELD_NEXT_COMM,
	SCHED_FIELD_NEXT_PRIO,
	SCHED_FIELD_WAKE_SOURCE,
	SCHED_FIELD_VECTOR,
	SCHED_FIELD_PARENT_TID,
	SCHED_FIELD_PARENT_PID,
	SCHED_FIELDS
};

/* Of sched_switch's prev_state, as Linux has reported it since 4.14. */
enum { STATES_ASLEEP = 0xff, STATES_DEAD = 0x30, STATE_PREEMPTED = 0x100 };

/* How a result tells of an error. */
enum ret_form {
	RET_UNSIGNED, /* it never does, or there is no result */
	RET_SIGNED,
	RET_UNTYPED,	/* a whole register, of which the result may be only a part */
	RET_UNREADABLE, /* there was a result, and the trace lacks it */
};

/* The ints are indexes of fields, or -1. */
struct type_info {
	struct pair_type *begins;
	struct pair_type *ends;
	int begin_key;
	int end_key;
	int duration;
	int ret;
	enum ret_form ret_form;
	struct recording_state *recording; /* of its recording, which a story sets */
	bool has_old_states;		   /* of a kernel before 4.14 */
	bool is_sched_or_statedump; /* or of the state: its thread need not be traced, or even
				       running */
	enum event_kind kind;
	enum wake_source interrupt; /* what any interrupt of this type is for */
	int sched_fields[SCHED_FIELDS];
	int padding[4]; /* to 128 bytes, since every event indexes an array of these */
};

struct type_infos {
	const struct reader *reader;
	bool keeps_mangling;
	struct recordings recordings;
	struct string_map by_name; /* the pairs */
	struct map functions; /* those of -finstrument-functions, by their code's name or address */
	struct type_info *of_type;
	struct pair_type **pairs;
	size_t pair_count;
	bool has_switches; /* in any recording */
	bool has_syscalls; /* and their exits */
};

/* It fails only for a chosen pair, and must be destroyed then too. */
struct error *type_infos_init(struct type_infos *infos, const struct reader *reader,
			      const struct chosen_pairs *chosen, bool keeps_mangling);
void type_infos_destroy(struct type_infos *infos);

/* The halves of -finstrument-functions mean one pair for all functions. This gives that of an
 * event's own. */
struct pair_type *type_infos_find_function(struct type_infos *infos, const struct event *event);

static inline int64_t sched_field_number(const struct type_info *info, const struct event *event,
					 enum sched_field field, int64_t otherwise)
{
	return info->sched_fields[field] < 0 ?
		       otherwise :
		       (int64_t)event->values[info->sched_fields[field]].number;
}

static inline struct value sched_field_text(const struct type_info *info, const struct event *event,
					    enum sched_field field)
{
	return info->sched_fields[field] < 0 ? (struct value){ .data = "" } :
					       event->values[info->sched_fields[field]];
}

/* Whether a kernel's release is before 4.14. */
bool release_has_old_states(const char *release);
/* Returns a switch's prev_state, in the bits that Linux has used since 4.14. */
int64_t switch_state(const struct type_info *info, const struct event *event);

/* Whether a --pair's name for an event stands for this type. */
bool chosen_name_fits(const char *name, const struct event_type *type);

/* "read", of the pair syscall_read. */
const char *pair_syscall_name(const struct pair_type *pair);
