/*
 * Classifies a trace's event types once, so that no analysis compares names for each event. It
 * finds which types begin and end pairs, which are the scheduler's, and where their fields are.
 *
 * A pair is two events that enclose a stretch of time: the entry and exit of a span, a system call
 * or a function call, or two plain events that the user names with --pair (a custom pair). An
 * instance is one occurrence of a pair.
 */
#pragma once

#include "base/string_map.h"
#include "ctf/read/recordings.h"
#include "event/wake_source.h"

/*
 * PAIR_FUNCTION is a probed function, and PAIR_INSTRUMENTED one built with -finstrument-functions.
 */
enum pair_kind { PAIR_SPAN, PAIR_SYSCALL, PAIR_FUNCTION, PAIR_CUSTOM, PAIR_INSTRUMENTED };

/* The name of each enum pair_kind in the report's JSON. */
extern const char *const pair_kind_names[];

/*
 * Counts a pair's starts and ends that the user's query selected, but that belong to no complete
 * instance.
 */
struct unmatched_counts {
	uint64_t without_end;	/* starts for which no end was found */
	uint64_t without_start; /* ends for which no start was found */
	uint64_t across_losses; /* instances left out because events went missing during them */
	/* How many of the `without_start` ends could belong to either of two starts. */
	uint64_t ambiguous;
};

/* A pair as the report lists it. There is one for each name and kind, across all the traces. */
struct pair_type {
	char *name;
	enum pair_kind kind;
	size_t index;	/* the pair's index in `pairs` of struct type_infos */
	bool has_exits; /* whether the traces declare the pair's exit event */
	/*
	 * True for a system call whose exit was not being recorded: the traces declare no exit for
	 * it, and a thread has been seen to go on without one.
	 */
	bool is_entry_only;
	bool has_key; /* whether a custom pair is matched by a key field, and not by thread */
	/* How many instances of a custom pair have begun and not ended. */
	size_t open_count;
	struct unmatched_counts unmatched;
	void *user_data; /* belongs to the analysis that reads the trace, which frees it */
};

/* The names of two plain events that the user has made into a pair with --pair. */
struct custom_pair {
	char *start;
	char *end;
	/* The field whose value must be equal in both events, or NULL for the default key. */
	const char *key;
};

struct custom_pairs {
	struct custom_pair *items;
	size_t count;
	/* The default key field, from --key. If it is NULL too, a pair is matched by thread. */
	const char *key;
};

/* The kernel's events that the analysis interprets. Any other type is EVENT_KIND_NONE. */
enum event_kind {
	EVENT_KIND_NONE,
	EVENT_KIND_SWITCH,
	EVENT_KIND_WAKING,
	EVENT_KIND_WAKEUP,
	EVENT_KIND_WAKEUP_NEW,
	EVENT_KIND_FORK,
	EVENT_KIND_EXIT, /* sched_process_exit */
	EVENT_KIND_EXEC,
	EVENT_KIND_EXIT_CALL,	    /* the system call that ends a thread */
	EVENT_KIND_EXIT_GROUP_CALL, /* the system call that ends a process */
	/* The state dump's event for a task that was alive when the trace began. */
	EVENT_KIND_STATEDUMP,
	EVENT_KIND_INTERRUPT_ENTRY,
	EVENT_KIND_INTERRUPT_EXIT,
	EVENT_KIND_SAMPLE,
};

/*
 * The roles of the fields in the scheduler's events, whose names differ from event to event. A
 * task's TID, COMM and PRIO are consecutive, so code finds the last two by adding to the first.
 */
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
	SCHED_FIELD_VECTOR, /* the number of a soft interrupt */
	SCHED_FIELD_PARENT_TID,
	SCHED_FIELD_PARENT_PID,
	SCHED_FIELDS
};

/* Masks for the prev_state field of sched_switch, as Linux has reported it since 4.14. */
enum { STATES_ASLEEP = 0xff, STATES_DEAD = 0x30, STATE_PREEMPTED = 0x100 };

/* How the `ret` field of a pair's exit shows that the call failed. */
enum ret_form {
	RET_UNSIGNED,	/* the result never shows a failure, or there is no result */
	RET_SIGNED,	/* a negative result is a failure */
	RET_UNTYPED,	/* the field is a whole register, of which the result may be only a part */
	RET_UNREADABLE, /* the call had a result, but the trace lacks it */
};

/* What the analysis knows about one event type. */
struct type_info {
	struct pair_type *begins; /* the pair that events of this type begin, or NULL */
	struct pair_type *ends;	  /* the pair that events of this type end, or NULL */
	int begin_key;		  /* the index of the key field, if `begins` has a key */
	int end_key;		  /* the index of the key field, if `ends` has a key */
	int duration;		  /* the index of an exit's `duration` field, or -1 */
	int ret;		  /* the index of an exit's `ret` field, or -1 */
	enum ret_form ret_form;
	/*
	 * The state of the recording whose trace declares this type. recording_state_init() sets
	 * it.
	 */
	struct recording_state *recording;
	/* The traced kernel is older than 4.14, so switch_state() must convert prev_state. */
	bool has_old_states;
	/*
	 * The type is the scheduler's or the state dump's. Such an event does not show that the
	 * thread which wrote it is being traced, or even that the thread is running.
	 */
	bool is_sched_or_statedump;
	enum event_kind kind;
	/* For an interrupt's entry: what a wake-up during the interrupt is put down to. */
	enum wake_source interrupt;
	/*
	 * The index of the field that has each enum sched_field role, or -1. The array is set only
	 * for the scheduler's, the interrupts' and the state dump's events.
	 */
	int sched_fields[SCHED_FIELDS];
	/* Makes the struct 128 bytes, so that the lookup in `of_type` for each event is a shift. */
	int padding[4];
};

/* The classification of all the event types of one reader. */
struct type_infos {
	const struct reader *reader;
	bool keeps_mangling; /* whether C++ and Rust names are left mangled */
	struct recordings recordings;
	struct string_map by_name; /* each struct pair_type, by its name and kind */
	/* The struct pair_type of each instrumented function, by symbol or else by address. */
	struct map functions;
	struct type_info *of_type; /* one for each event type, by an event's `type_index` */
	struct pair_type **pairs;
	size_t pair_count;
	bool has_switches; /* whether any recording has sched_switch */
	bool has_syscalls; /* whether any recording has the exits of system calls */
};

/*
 * Classifies the types of `reader`. Fails only if a custom pair does not fit the traces, as when
 * they lack its start event or its key field. `infos` must be destroyed even then.
 */
struct error *type_infos_init(struct type_infos *infos, const struct reader *reader,
			      const struct custom_pairs *custom_pairs, bool keeps_mangling);
void type_infos_destroy(struct type_infos *infos);

/*
 * Returns the pair of the function that an event of -finstrument-functions enters or leaves. All
 * such functions share two event types, so the type alone does not give the pair.
 */
struct pair_type *type_infos_find_function(struct type_infos *infos, const struct event *event);

/*
 * Returns the value of a scheduler event's numeric `field`, or `otherwise` if the event lacks it.
 */
static inline int64_t sched_field_number(const struct type_info *info, const struct event *event,
					 enum sched_field field, int64_t otherwise)
{
	return info->sched_fields[field] < 0 ?
		       otherwise :
		       (int64_t)event->values[info->sched_fields[field]].number;
}

/* Returns the value of a scheduler event's string `field`, or "" if the event lacks it. */
static inline struct field_value sched_field_text(const struct type_info *info,
						  const struct event *event, enum sched_field field)
{
	return info->sched_fields[field] < 0 ? (struct field_value){ .data = "" } :
					       event->values[info->sched_fields[field]];
}

/* Returns whether a kernel release is older than 4.14, which changed the bits of prev_state. */
bool release_has_old_states(const char *release);
/*
 * Returns the prev_state of a sched_switch, converted to the bits that Linux has used since 4.14.
 */
int64_t switch_state(const struct type_info *info, const struct event *event);

/*
 * Returns whether `name`, as given to --pair, names `type`. `name` may have the prefix "kernel:".
 */
bool custom_pair_name_matches(const char *name, const struct event_type *type);

/* Returns a system call's bare name: "read" for the pair "syscall_read". */
const char *pair_syscall_name(const struct pair_type *pair);
