/*
 * Matches entries with exits, and works out how the pairs of each thread nest.
 *
 *  - An exit that has a duration is a whole instance, with or without its entry.
 *  - One that has none is left out after a loss or a pause since its entry, which may be another's.
 *  - An end with a key belongs to the latest start with that key. If the end's own thread or
 * process has an earlier one, it belongs to that only if the later start goes on to have its own
 * end.
 *  - A pair is nested if it lies wholly inside or outside each other nested one of its thread. Only
 *    those are taken out of each other's self time.
 */
#pragma once

#include "analysis/state/threads.h"

enum { STREAM_SLOTS = 512, SAME_KEY_SEARCH = 64 };

struct open_pair_links {
	struct open_pair *older;
	struct open_pair *newer;
};

enum open_pair_list { OF_THREAD, OF_ALL, OF_KEY, OPEN_PAIR_LISTS };

/* Who may end a start, once a later start with the same key has ended. */
enum proximity { ANY_THREAD, SAME_PROCESS, SAME_THREAD };

/* What later events show of a pair that has begun. All zeros is nothing. */
struct open_pair_marks {
	uint8_t min_proximity;
	uint8_t contested_proximity; /* in a look ahead: the reach that its end must be within, if
					any */
	bool is_unwound;	     /* the program has gone on outside it, if it is a call */
	bool may_be_stale; /* a later start with its key has ended in a way that its own could */
	bool is_indexed;
};

/* A pair that has begun. */
struct open_pair {
	struct pair_type *type;
	const struct pair_type
		*declared_type; /* by its event, which for a function is less exact */
	struct thread *thread;
	int64_t time;
	uint64_t key;
	uint64_t nested_time;	 /* its thread's, when it began */
	uint64_t return_address; /* of a probed call */
	uint32_t stream_slot;	 /* its CPU and tracer */
	uint32_t type_index;	 /* of its event */
	struct open_pair_marks marks;
	bool is_wanted;
	bool breaks_nesting;
	bool shares_begin;
	struct open_pair_links links[OPEN_PAIR_LISTS];
	struct text user_data;	   /* for the user of this; empty at first */
	const struct event *entry; /* kept for a filter, of a chosen or an unfinished pair */
	struct text entry_storage;
};

static inline uint32_t event_stream_slot(const struct event *event)
{
	return (2 * (uint64_t)event->cpu + event->is_kernel) % STREAM_SLOTS;
}

static inline bool open_pair_is_from_kernel(const struct open_pair *open)
{
	return open->stream_slot % 2;
}

/* Whether it began on a thread. Each CPU has an idle task of its own, though they share an id. */
static inline bool open_pair_is_on(const struct open_pair *open, const struct thread *thread,
				   uint32_t stream_slot)
{
	return threads_are_same(open->thread, thread) &&
	       (thread->tid || open->stream_slot == stream_slot);
}

/* The same in each reading of a trace. */
static inline uint64_t open_pair_identity(const struct open_pair *open)
{
	return open->key ^ (uint64_t)open->time * UINT64_C(0x9e3779b97f4a7c15);
}

struct pair_instance {
	struct pair_type *type;
	struct thread *thread; /* where it began, if that is known */
	int64_t begin;
	int64_t end;
	uint64_t duration;
	uint64_t self_time;
	int64_t ret;
	bool has_ret;
	bool has_failed;
	bool may_have_failed; /* the trace does not tell what its result was */
	bool is_unfinished; /* so its end and duration are as of the recording's end or a killing */
	bool may_have_died; /* the thread of an unfinished one, which the trace would not show */
	bool is_nested;
	bool shares_begin;		   /* with the one around it */
	bool ends_on_other_thread;	   /* to another thread */
	const struct open_pair *open_pair; /* or NULL */
};

/* The times up to which a recording lacks events. */
struct known_losses {
	int64_t by_stream_slot[STREAM_SLOTS];
	int64_t by_tracer[2]; /* on any CPU: of applications, and of the kernel */
	int64_t of_probes;    /* whose programs the kernel did not run */
};

struct pairs {
	struct type_infos *infos;
	/*
	 * May be NULL. It is told of each entry that will have no end. is_at_end says that no event
	 * shows it to be over, and unfinished is NULL unless it was still in progress.
	 */
	void (*on_abandoned)(void *argument, const struct open_pair *open, bool is_at_end,
			     const struct pair_instance *unfinished);
	void *argument;
	/* May be NULL. It says whether a contested start's own thread or process will end it. */
	bool (*gets_own_end)(void *state, const struct open_pair *open);
	/* May be NULL, if a chosen pair is wanted whenever its events are. */
	bool (*passes_filter)(void *state, const struct open_pair *start, const struct event *end);
	void *state;
	struct map *starts_with_own_end; /* where a look ahead puts the answers to that, or NULL */

	struct open_pair *newest, *oldest, *spare, *ended;
	size_t open_count;
	struct map by_key;    /* only those that have had to be searched */
	bool may_lack_events; /* events have been missing, or there are pauses or several recordings
			       */
	struct known_losses *losses; /* by recording */
	struct pair_instance instance;
};

void pairs_init(struct pairs *pairs, struct type_infos *infos);
void pairs_destroy(struct pairs *pairs);

/* These give NULL for a half that cannot be matched. The instance holds until the next exit. */
struct open_pair *pairs_begin(struct pairs *pairs, const struct event *event,
			      const struct type_info *info, struct thread *thread, bool is_wanted);
const struct pair_instance *pairs_end(struct pairs *pairs, const struct event *event,
				      const struct type_info *info, struct thread *thread,
				      bool is_wanted);
/* Events of this one's CPU and tracer are missing, up to a time. */
void pairs_note_loss(struct pairs *pairs, size_t recording_index, const struct event *event,
		     int64_t until);
void pairs_note_loss_everywhere(struct pairs *pairs, size_t recording_index, int64_t until);
void pairs_note_probe_loss(struct pairs *pairs, size_t recording_index, int64_t until);

/* Links all the open ones by their keys. */
void pairs_index_all(struct pairs *pairs);
/* Gives up the one that has been open longest, which there must be. See on_abandoned. */
void pairs_abandon_oldest(struct pairs *pairs, bool is_at_end,
			  const struct pair_instance *unfinished);

/* The one that it is in, or NULL, as also if that began before a time. */
const struct pair_type *thread_syscall(const struct thread *thread, int64_t since);
