/*
 * Matches entries with exits, and works out how the pairs of each thread nest.
 *
 *  - An exit that has a duration is a whole instance, with or without its entry.
 *  - One that has none is left out after a loss or a pause since its entry, which may be another's.
 *  - A pair is nested if it lies wholly inside or outside each other nested one of its thread. Only
 *    those are taken out of each other's self time.
 */
#pragma once

#include "analysis/tasks.h"

struct opening_links {
	struct opening *older;
	struct opening *newer;
};

enum opening_list { OF_THREAD, OF_ALL, OF_KEY, OPENING_LISTS };

/* A pair that has begun. */
struct opening {
	struct pair_type *type;
	const struct pair_type *meant; /* by its event, which for a function is less exact */
	struct thread *thread;
	int64_t time;
	uint64_t key;
	uint64_t covered; /* its thread's, when it began */
	uint32_t place;	  /* its CPU and tracer */
	bool is_wanted;
	bool is_astray;
	bool shares_begin;
	bool is_indexed;
	struct opening_links links[OPENING_LISTS];
	struct text note; /* for the user of this; empty at first */
};

struct instance {
	struct pair_type *type;
	struct thread *thread; /* where it began, if that is known */
	int64_t begin;
	int64_t end;
	uint64_t duration;
	uint64_t self;
	int64_t ret;
	bool has_ret;
	bool has_failed;
	bool is_nested;
	bool shares_begin;	       /* with the one around it */
	bool has_moved;		       /* to another thread */
	const struct opening *opening; /* or NULL */
};

enum { PLACES = 512 };

struct pairs {
	struct meanings *meanings;
	/* May be NULL. It is told of each entry that will have no instance. */
	void (*on_unended)(void *argument, const struct opening *opening, bool is_at_end);
	void *argument;

	struct opening *newest, *oldest, *spare, *ended;
	size_t open_count;
	struct map by_key; /* only those that have had to be searched */
	int64_t lost_until[PLACES];
	struct instance instance;
};

void pairs_init(struct pairs *pairs, struct meanings *meanings);
void pairs_destroy(struct pairs *pairs);

/* These give NULL for a half that cannot be matched. The instance holds until the next exit. */
struct opening *pairs_begin(struct pairs *pairs, const struct event *event,
			    const struct meaning *meaning, struct thread *thread, bool is_wanted);
const struct instance *pairs_end(struct pairs *pairs, const struct event *event,
				 const struct meaning *meaning, struct thread *thread,
				 bool is_wanted);
/* Events of this one's CPU and tracer are missing, up to a time. */
void pairs_lose(struct pairs *pairs, const struct event *event, int64_t until);
/* Gives up the one that has been open longest, which there must be. */
void pairs_shed(struct pairs *pairs);
void pairs_finish(struct pairs *pairs);

/* The one that it is in, or NULL, as also if that began before a time. */
const struct pair_type *thread_syscall(const struct thread *thread, int64_t since);
