/*
 * Matches the start of each pair with its end, and works out how the pairs of each thread nest.
 *
 *  - An exit that has a `duration` field makes a complete instance, even without its entry.
 *  - An exit without that field is left out if there was a loss or a pause since its entry, because
 *    the entry may then be another call's.
 *  - A custom pair's end belongs to the latest start with the same key. If the end's own thread or
 *    process has an earlier start with that key, the end belongs to the earlier one, but only if
 *    the later start goes on to have an end of its own. Otherwise the end is ambiguous, and left
 *    out.
 *  - An instance is nested if it lies wholly inside or wholly outside every other nested instance
 *    of its thread. Only nested instances are subtracted from each other's self time.
 */
#pragma once

#include "analysis/state/threads.h"

/*
 * STREAM_SLOTS is the number of values that event_stream_slot() can return. SAME_KEY_SEARCH limits
 * how many open pairs with one key a search looks at.
 */
enum { STREAM_SLOTS = 512, SAME_KEY_SEARCH = 64 };

struct open_pair_links {
	struct open_pair *older;
	struct open_pair *newer;
};

/*
 * The lists that an open pair is on: its thread's, that of all open pairs, and that of the pairs
 * with the same key. The key is the value by which an end finds its start, such as a span's id.
 */
enum open_pair_list { OF_THREAD, OF_ALL, OF_KEY, OPEN_PAIR_LISTS };

/* How closely the threads of a start and an end are related, from least to most. */
enum proximity { ANY_THREAD, SAME_PROCESS, SAME_THREAD };

/* What later events have shown about an open pair. A zeroed struct means nothing so far. */
struct open_pair_marks {
	/*
	 * The least enum proximity that an end's thread must have to this start's, for the two to
	 * match. It rises when a later start with the same key ends.
	 */
	uint8_t min_proximity;
	/*
	 * This is 0, except during a look-ahead (see struct pairs) after an end has passed over
	 * this start for an earlier one. It is then the least enum proximity at which a later end
	 * counts as this start's own.
	 */
	uint8_t contested_proximity;
	/*
	 * A pair that enclosed this one has ended, or the same caller has made the call again. For
	 * a call, this means that an exception or a longjmp has left it.
	 */
	bool is_unwound;
	/*
	 * A later start with the same key was ended by a thread that could have ended this start
	 * too. So this start may be over, and is not surely unfinished.
	 */
	bool may_be_stale;
	bool is_indexed; /* whether the pair is in `by_key` of struct pairs */
};

/* An instance of a pair that has begun, and has not yet ended. */
struct open_pair {
	struct pair_type *type;
	/*
	 * The pair that the start's event type begins. It differs from `type` only for an
	 * instrumented function, since all of those share one event type.
	 */
	const struct pair_type *declared_type;
	struct thread *thread;
	int64_t time; /* the wall time of the start */
	uint64_t key; /* a hash that the matching end has too */
	/*
	 * The nanoseconds that the thread's ended nested instances covered when this pair began.
	 * Whatever is added by the pair's end is subtracted from its self time.
	 */
	uint64_t nested_time;
	uint64_t return_address; /* the caller's address; set only for a probed call */
	uint32_t stream_slot;	 /* the event_stream_slot() of the start */
	uint32_t type_index;	 /* the `type_index` of the start */
	struct open_pair_marks marks;
	bool is_wanted; /* whether the query selected the start */
	/*
	 * The pair has outlasted one that began before it, or its thread is unknown. So its
	 * instance will not count as nested.
	 */
	bool breaks_nesting;
	bool shares_begin; /* the pair began at the same time as the enclosing one */
	struct open_pair_links links[OPEN_PAIR_LISTS];
	struct text user_data; /* belongs to the analysis that reads the trace, and starts empty */
	/*
	 * A copy of the start's event, or NULL. It is kept only if a filter must judge a custom or
	 * an unfinished pair.
	 */
	const struct event *entry;
	struct text entry_storage;
};

/*
 * Returns a number below STREAM_SLOTS that stands for the event's stream: its CPU, and whether it
 * is the kernel's or an application's. Losses are tracked by this number, which is odd for the
 * kernel's events. On a very large machine, several CPUs share one.
 */
static inline uint32_t event_stream_slot(const struct event *event)
{
	return (2 * (uint64_t)event->cpu + event->is_kernel) % STREAM_SLOTS;
}

static inline bool open_pair_is_from_kernel(const struct open_pair *open)
{
	return open->stream_slot % 2;
}

/*
 * Returns whether `open` began on `thread`. The idle tasks of all CPUs share the thread id 0, so
 * `stream_slot` tells those apart.
 */
static inline bool open_pair_is_on(const struct open_pair *open, const struct thread *thread,
				   uint32_t stream_slot)
{
	return threads_are_same(open->thread, thread) &&
	       (thread->tid || open->stream_slot == stream_slot);
}

/*
 * Returns a hash that identifies a custom pair's start, and is the same in each pass over a trace.
 */
static inline uint64_t open_pair_identity(const struct open_pair *open)
{
	return open->key ^ (uint64_t)open->time * UINT64_C(0x9e3779b97f4a7c15);
}

/* One occurrence of a pair, such as one call. Its `begin` and `end` are wall times. */
struct pair_instance {
	struct pair_type *type;
	struct thread *thread; /* the thread of the start or, if the start is missing, of the end */
	int64_t begin;
	int64_t end;
	uint64_t duration;
	uint64_t self_time; /* the duration, less that of the instances nested inside */
	int64_t ret;
	bool has_ret;
	bool has_failed;
	bool may_have_failed; /* the trace does not show whether the result was an error */
	/*
	 * The instance was still in progress when the recording ended or its program was killed.
	 * `end` and `duration` reach to that moment.
	 */
	bool is_unfinished;
	/*
	 * The instance seems unfinished, but its thread may have died, which this trace would not
	 * show.
	 */
	bool may_have_died;
	/* The instance does not partly overlap any other nested instance of its thread. */
	bool is_nested;
	bool shares_begin; /* the instance began at the same time as the enclosing pair */
	bool ends_on_other_thread;
	const struct open_pair *open_pair; /* the instance's start, or NULL if the trace lacks it */
};

/* The latest wall times up to which one recording is known to lack events, or INT64_MIN. */
struct known_losses {
	int64_t by_stream_slot[STREAM_SLOTS]; /* for each event_stream_slot() */
	/* The latest over all CPUs: [0] for applications' events, and [1] for the kernel's. */
	int64_t by_tracer[2];
	/* The latest for events of probes that the kernel skipped or could not follow. */
	int64_t of_probes;
};

/* The open pairs of all recordings, and the callbacks that matching uses. */
struct pairs {
	struct type_infos *infos;
	/*
	 * An optional callback for each start that will get no end. `is_at_end` is true if reading
	 * has finished and no event shows the pair to be over. If the pair was certainly still in
	 * progress, `unfinished` is its instance so far, and otherwise NULL.
	 */
	void (*on_abandoned)(void *argument, const struct open_pair *open, bool is_at_end,
			     const struct pair_instance *unfinished);
	void *argument;
	/*
	 * Returns whether an end in the start's own thread or process comes later in the trace. It
	 * is asked when an end could belong to either `open` or an earlier start. May be NULL.
	 */
	bool (*gets_own_end)(void *state, const struct open_pair *open);
	/*
	 * Returns whether the query would select a custom pair with this start and end. It is NULL
	 * if a custom pair is wanted whenever its events are.
	 */
	bool (*passes_filter)(void *state, const struct open_pair *start, const struct event *end);
	void *state; /* the first argument of `gets_own_end` and `passes_filter` */
	/*
	 * Several open starts can have one key. To choose among them, an extra pass over the trace
	 * finds the starts whose own thread or process ends them later, for `gets_own_end`. During
	 * that pass, this set collects their open_pair_identity(). Otherwise it is NULL.
	 */
	struct map *starts_with_own_end;

	/*
	 * `newest` and `oldest` are the ends of the list of all open pairs. `spare` lists structs
	 * for reuse, and `ended` is the start of `instance`, which is not reused until the next
	 * end.
	 */
	struct open_pair *newest, *oldest, *spare, *ended;
	size_t open_count;
	/* The newest open pair of each key, filled in only when a search needs it. */
	struct map by_key;
	/*
	 * There has been a loss, or there are pauses or several recordings. So each match must be
	 * checked for missing events.
	 */
	bool may_lack_events;
	struct known_losses *losses;   /* one for each recording, by its index */
	struct pair_instance instance; /* the latest result of pairs_end() */
};

void pairs_init(struct pairs *pairs, struct type_infos *infos);
void pairs_destroy(struct pairs *pairs);

/* Opens a pair for an event that begins one. Returns NULL if the start can never be matched. */
struct open_pair *pairs_begin(struct pairs *pairs, const struct event *event,
			      const struct type_info *info, struct thread *thread, bool is_wanted);
/*
 * Matches an event that ends a pair. Returns the instance, which is valid until the next call, or
 * NULL if the event cannot be matched.
 */
const struct pair_instance *pairs_end(struct pairs *pairs, const struct event *event,
				      const struct type_info *info, struct thread *thread,
				      bool is_wanted);
/*
 * Notes that a recording lacks events up to the wall time `until`, in the stream of `event`: the
 * kernel's or the applications' events on that CPU.
 */
void pairs_note_loss(struct pairs *pairs, size_t recording_index, const struct event *event,
		     int64_t until);
/* Notes that a recording lacks events in all its streams, up to the wall time `until`. */
void pairs_note_loss_everywhere(struct pairs *pairs, size_t recording_index, int64_t until);
/*
 * Notes that a recording lacks events of probes up to the wall time `until`, because the kernel
 * skipped a probe's program or could not follow a call to its return.
 */
void pairs_note_probe_loss(struct pairs *pairs, size_t recording_index, int64_t until);

/*
 * Enters every open pair in `by_key`, and links it to the others with its key. Matching puts this
 * off until it has to search.
 */
void pairs_index_all(struct pairs *pairs);
/*
 * Stops waiting for the end of the pair that has been open longest, and passes that pair and the
 * other arguments to `on_abandoned`. At least one pair must be open.
 */
void pairs_abandon_oldest(struct pairs *pairs, bool is_at_end,
			  const struct pair_instance *unfinished);
/* Stops waiting for the ends of the calls that an exception or a longjmp seems to have left. */
void pairs_abandon_unwound(struct pairs *pairs);

/*
 * Returns the system call that `thread` is in. Returns NULL if it is in none, or if the call began
 * before the wall time `since`.
 */
const struct pair_type *thread_syscall(const struct thread *thread, int64_t since);
