/*
 * The probed calls that are in progress. As with the kernel's probes, a call is known by where its
 * return address is stored, which tells apart recursion, threads and fibres. Only the code that
 * runs on that part of a stack can touch a place's calls, so they need no lock.
 *
 * Several calls share a place after tail calls. A call that never returns stays until the place is
 * used again, and memory is reused but never freed.
 */
#pragma once

#include "runtime/agent/points.h"

enum call_state {
	CALL_FREE,
	CALL_RECORDS_EXIT,
	CALL_UNDECIDED, /* the exit's filter will decide */
	CALL_LOOPS,	/* no call: the next pass through the function's entry is a loop's */
};

struct call {
	struct call *next; /* the next call at the same place */
	const struct table_site *site;
	const struct session *session;
	uint64_t caller;
	uint64_t time;
	uint64_t function;
	uint32_t pid;	   /* a forked child does not end its parent's calls */
	uint32_t run;	   /* the session's `run` at the entry */
	uint32_t capacity; /* the bytes of `extras` */
	uint16_t depth;	   /* a later tail call at this place has a higher number */
	uint16_t state;
	struct call_extras extras[];
};

enum { STACK_PAGE_SIZE = 4096 };

/* The calls of one page of a stack, by the word that has their return address. */
struct stack_page {
	uint64_t number;
	struct stack_page *next;
	struct call *calls[STACK_PAGE_SIZE / 8];
};

/* The slow path of calls_at(). */
struct stack_page *stack_page_find(struct thread_row *row, uint64_t number, bool adds);

/*
 * Returns the list of the calls whose return address is at `sp`. Returns NULL if there is none and
 * `adds` is false, or if there is no memory.
 */
static always_inline struct call **calls_at(struct thread_row *row, uint64_t sp, bool adds)
{
	struct stack_page *page = __atomic_load_n(&row->stack_page, __ATOMIC_RELAXED);
	if (unlikely(!page || page->number != sp / STACK_PAGE_SIZE) &&
	    !(page = stack_page_find(row, sp / STACK_PAGE_SIZE, adds)))
		return NULL;
	return &page->calls[sp % STACK_PAGE_SIZE / 8];
}

/*
 * Frees the calls in `list` that an entry with this `caller` shows to have been abandoned, and
 * returns a free one with room for `size` bytes of extras and with its `depth` set. Returns NULL if
 * there is no memory.
 */
struct call *calls_make_room(struct call **list, const struct thread_row *row,
			     const struct table_site *site, uint64_t caller, size_t size);

/* Adds a call of the action's function. Returns NULL if there is no memory. */
static always_inline struct call *call_begin(struct thread_row *row, const struct action *action,
					     const struct hit *hit, size_t size,
					     enum call_state state)
{
	struct call **list = calls_at(row, hit->sp, true);
	struct call *call = list ? *list : NULL;
	if (likely(call && !call->state && !call->next && call->capacity >= size))
		call->depth = 0;
	else if (!list || !(call = calls_make_room(list, row, action->site, hit->caller, size)))
		return NULL;
	call->site = action->site;
	call->session = action->session;
	call->caller = hit->caller;
	call->function = action->function;
	call->pid = writer_pid(row->cache.writer);
	call->run = load_relaxed(&action->session->run);
	call->state = state;
	return call;
}

/* Returns whether the entry that is being passed is a loop's, and forgets that it is. */
bool calls_take_loop(struct thread_row *row, const struct action *action, uint64_t sp);

/* Returns whether one of the site's exits is at the action's point. */
bool site_has_exit(const struct table_site *site, const struct action *action);

/* Returns the session's innermost call in `list` that this process has begun, or NULL. */
static always_inline struct call *calls_innermost(struct call *list, const struct session *session,
						  uint32_t pid)
{
	struct call *innermost = NULL;
	for (struct call *call = list; call; call = call->next)
		if (call->state && call->session == session && call->pid == pid &&
		    (!innermost || call->depth > innermost->depth))
			innermost = call;
	return innermost;
}
