#include "analysis/pairs.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/calls.h"

/* Past so many, the oldest entry is given up, so that memory does not grow with a trace. */
enum {
	OPEN_MAX = 1 << 18,
	EARLIER_FEW = 16,
	EARLIER_MANY = 2048,
	SAME_KEY_SEARCH = 64,
	ERRNO_MAX = 4095
};

/* Nested pairs that have ended, and that none since has enclosed. */
struct stretch {
	int64_t begin;
	int64_t end;
	uint64_t covered; /* before it */
	uint64_t span_id; /* or 0 */
};

struct nest {
	struct opening *newest;
	struct opening *syscall;
	uint64_t covered; /* by nested pairs that have ended */
	size_t earlier_count;
	size_t earlier_room;
	struct stretch earlier[]; /* for exits that come without their entries */
};

void pairs_init(struct pairs *pairs, struct meanings *meanings)
{
	*pairs = (struct pairs){ .meanings = meanings };
	for (size_t i = 0; i < PLACES; i++)
		pairs->lost_until[i] = INT64_MIN;
}

static void free_list(struct opening *opening)
{
	for (struct opening *older; opening; opening = older) {
		older = opening->links[OF_ALL].older;
		text_destroy(&opening->note);
		free(opening);
	}
}

static inline void recycle(struct pairs *pairs, struct opening *opening)
{
	if (opening) {
		opening->links[OF_ALL].older = pairs->spare;
		pairs->spare = opening;
	}
}

void pairs_destroy(struct pairs *pairs)
{
	recycle(pairs, pairs->ended);
	free_list(pairs->newest);
	free_list(pairs->spare);
	map_destroy(&pairs->by_key, NULL);
}

static inline void link_in(struct opening **newest, struct opening *opening, enum opening_list list)
{
	opening->links[list] = (struct opening_links){ *newest, NULL };
	if (*newest)
		(*newest)->links[list].newer = opening;
	*newest = opening;
}

static inline void link_out(struct opening **newest, const struct opening *opening,
			    enum opening_list list)
{
	struct opening_links links = opening->links[list];
	if (links.older)
		links.older->links[list].newer = links.newer;
	*(links.newer ? &links.newer->links[list].older : newest) = links.older;
}

static void index_newest(struct pairs *pairs)
{
	struct opening *first = NULL;
	for (struct opening *at = pairs->newest; at && !at->is_indexed;
	     at = at->links[OF_ALL].older)
		first = at;
	for (struct opening *at = first; at; at = at->links[OF_ALL].newer) {
		struct opening *same = map_put(&pairs->by_key, at->key, at);
		link_in(&same, at, OF_KEY);
		at->is_indexed = true;
	}
}

static void unindex(struct pairs *pairs, const struct opening *opening)
{
	struct opening *newest = map_get(&pairs->by_key, opening->key);
	link_out(&newest, opening, OF_KEY);
	if (newest)
		map_put(&pairs->by_key, opening->key, newest);
	else
		map_take(&pairs->by_key, opening->key);
}

static inline void close_opening(struct pairs *pairs, struct opening *opening)
{
	struct nest *nest = opening->thread->nest;
	nest->syscall = nest->syscall == opening ? NULL : nest->syscall;
	pairs->oldest = pairs->oldest == opening ? opening->links[OF_ALL].newer : pairs->oldest;
	link_out(&nest->newest, opening, OF_THREAD);
	link_out(&pairs->newest, opening, OF_ALL);
	if (opening->is_indexed)
		unindex(pairs, opening);
	pairs->open_count--;
}

static void give_up(struct pairs *pairs, struct opening *opening, bool is_at_end, uint64_t *count)
{
	*count += opening->is_wanted;
	if (pairs->on_unended)
		pairs->on_unended(pairs->argument, opening, is_at_end);
	close_opening(pairs, opening);
	recycle(pairs, opening);
}

static void leave_unended(struct pairs *pairs, struct opening *opening, bool is_at_end)
{
	give_up(pairs, opening, is_at_end, &opening->type->strays.unended);
}

static struct nest *nest_grow(struct thread *thread, size_t room)
{
	bool is_new = !thread->nest;
	thread->nest = xrealloc(thread->nest, sizeof(struct nest) + room * sizeof(struct stretch));
	if (is_new)
		*thread->nest = (struct nest){ 0 };
	thread->nest->earlier_room = room;
	return thread->nest;
}

static inline struct nest *nest_of(struct thread *thread)
{
	return thread->nest ? thread->nest : nest_grow(thread, EARLIER_FEW);
}

static inline uint32_t place_of(const struct event *event)
{
	return (2 * (uint64_t)event->cpu + event->is_kernel) % PLACES;
}

static uint64_t chosen_key(const struct event *event, int index)
{
	const struct value *value = &event->values[index];
	struct field_type type = event->type->fields[index].type;
	return type.shape == SHAPE_NUMBER ?
		       value->number :
		       bytes_hash(HASH_START, value->data, value->count * type.size);
}

static inline uint64_t key_of(const struct event *event, struct pair_type *type, int chosen,
			      const struct thread *thread)
{
	uint64_t key = (uintptr_t)thread;
	if (type->kind == PAIR_SPAN)
		key = span_key(event);
	else if (type->kind == PAIR_FUNCTION)
		key = call_key(event);
	else if (type->kind == PAIR_INSTRUMENTED && event->type->field_count > 1)
		key ^= event->values[0].number << 16;
	else if (type->has_key)
		key = chosen_key(event, chosen);
	return key + type->index * UINT64_C(0x9e3779b97f4a7c15);
}

struct opening *pairs_begin(struct pairs *pairs, const struct event *event,
			    const struct meaning *meaning, struct thread *thread, bool is_wanted)
{
	struct pair_type *type = meaning->begins;
	struct nest *nest = nest_of(thread);
	bool is_syscall = type->kind == PAIR_SYSCALL;
	if (is_syscall && thread->tid < 0) {
		type->strays.unended += is_wanted;
		return NULL;
	}
	if (is_syscall && nest->syscall)
		leave_unended(pairs, nest->syscall, false);
	if (pairs->open_count == OPEN_MAX)
		leave_unended(pairs, pairs->oldest, false);

	struct opening *opening = pairs->spare ? pairs->spare : xcalloc(1, sizeof(*opening));
	pairs->spare = opening->links[OF_ALL].older;
	opening->type = type->kind == PAIR_INSTRUMENTED ?
				meanings_find_function(pairs->meanings, event) :
				type;
	opening->meant = type;
	opening->thread = thread;
	opening->time = event->wall_time;
	opening->key = key_of(event, type, meaning->begin_key, thread);
	opening->covered = nest->covered;
	opening->place = place_of(event);
	opening->is_wanted = is_wanted;
	opening->is_astray = thread->tid < 0;
	opening->shares_begin = nest->newest && nest->newest->time == event->wall_time;
	opening->is_indexed = false;
	opening->note.length = 0;
	link_in(&nest->newest, opening, OF_THREAD);
	link_in(&pairs->newest, opening, OF_ALL);
	nest->syscall = is_syscall ? opening : nest->syscall;
	pairs->oldest = pairs->open_count++ ? pairs->oldest : opening;
	return opening;
}

/* Two processes may use one key, so the exit's own goes first. */
static struct opening *search(struct pairs *pairs, uint64_t key, struct pair_type *type,
			      const struct thread *thread)
{
	index_newest(pairs);
	struct opening *newest = map_get(&pairs->by_key, key), *at = newest;
	for (int i = 0; at && i < SAME_KEY_SEARCH; i++, at = at->links[OF_KEY].older)
		if (at->meant == type && at->thread->pid == thread->pid &&
		    at->thread->pid_ns == thread->pid_ns)
			return at;
	return newest && newest->meant == type && type->has_key ? newest : NULL;
}

static inline struct opening *find_opening(struct pairs *pairs, const struct event *event,
					   const struct meaning *meaning, struct thread *thread)
{
	struct pair_type *type = meaning->ends;
	struct nest *nest = nest_of(thread);
	if (type->kind == PAIR_SYSCALL) {
		if (nest->syscall && nest->syscall->type != type)
			leave_unended(pairs, nest->syscall, false);
		return nest->syscall;
	}
	uint64_t key = key_of(event, type, meaning->end_key, thread);
	return nest->newest && nest->newest->key == key && nest->newest->meant == type ?
		       nest->newest :
		       search(pairs, key, type, thread);
}

/* Halves the older half's detail. */
static void thin_earlier(struct nest *nest)
{
	const size_t merged = nest->earlier_room / 4;
	for (size_t i = 0; i < merged; i++) {
		int64_t end = nest->earlier[2 * i + 1].end;
		nest->earlier[i] = nest->earlier[2 * i];
		nest->earlier[i].end = end;
	}
	memmove(nest->earlier + merged, nest->earlier + 2 * merged,
		(nest->earlier_room - 2 * merged) * sizeof(*nest->earlier));
	nest->earlier_count -= merged;
}

/*
 * An exit that a filter has judged is stamped a little after its duration was taken, so it seems to
 * begin late. A thread's spans are numbered in their true order.
 */
static bool began_within(const struct stretch *earlier, const struct instance *instance,
			 uint64_t span_id)
{
	enum { SLACK_NS = 20000, NUMBERED_SLACK_NS = 100000000 };
	uint64_t lead = (uint64_t)instance->begin - earlier->begin;
	if (span_id && earlier->span_id)
		return earlier->span_id > span_id && lead < NUMBERED_SLACK_NS &&
		       earlier->span_id - span_id < 1024;
	return earlier->end > instance->begin && lead < SLACK_NS;
}

static inline void nest_instance(struct instance *instance, uint64_t span_id)
{
	struct nest *nest = instance->thread->nest;
	const struct opening *opening = instance->opening;
	size_t kept = nest->earlier_count;
	for (; kept; kept--) {
		const struct stretch *earlier = &nest->earlier[kept - 1];
		if (earlier->begin < instance->begin &&
		    (opening || !began_within(earlier, instance, span_id)))
			break;
		if (!opening && earlier->begin <= instance->begin) {
			instance->end -= instance->begin - (earlier->begin - 1);
			instance->begin = earlier->begin - 1;
		}
	}
	uint64_t before = opening		     ? opening->covered :
			  kept < nest->earlier_count ? nest->earlier[kept].covered :
						       nest->covered;
	instance->shares_begin = opening && opening->shares_begin;
	instance->is_nested =
		opening ? !opening->is_astray && !instance->has_moved :
			  instance->thread->tid >= 0 &&
				  (!kept || nest->earlier[kept - 1].end <= instance->begin);
	instance->self = instance->duration;
	if (!instance->is_nested)
		return;
	// Those that began inside it will end outside it.
	for (struct opening *at = nest->newest;
	     at && at != opening && (opening || at->time > instance->begin);
	     at = at->links[OF_THREAD].older)
		at->is_astray = true;
	instance->self -= MIN(nest->covered - before, instance->duration);
	nest->covered = before + instance->duration;
	nest->earlier[kept] = (struct stretch){ instance->begin, instance->end, before, span_id };
	nest->earlier_count = kept + 1;
	if (nest->earlier_count < nest->earlier_room)
		return;
	if (!opening && nest->earlier_room < EARLIER_MANY)
		nest_grow(instance->thread, 2 * nest->earlier_room);
	else
		thin_earlier(nest);
}

/* A new task begins by returning from its parent's call. */
static bool is_birth(struct pair_type *type, const struct instance *instance)
{
	return type->kind == PAIR_SYSCALL && !instance->ret &&
	       (strstr(type->name, "_clone") || strstr(type->name, "fork"));
}

const struct instance *pairs_end(struct pairs *pairs, const struct event *event,
				 const struct meaning *meaning, struct thread *thread,
				 bool is_wanted)
{
	struct pair_type *type = meaning->ends;
	struct opening *opening = find_opening(pairs, event, meaning, thread);
	struct instance *instance = &pairs->instance;
	if (opening)
		type = opening->type;
	else if (type->kind == PAIR_INSTRUMENTED && event->type->field_count)
		type = meanings_find_function(pairs->meanings, event);
	instance->has_ret = meaning->ret >= 0;
	instance->ret = instance->has_ret ? (int64_t)event->values[meaning->ret].number : 0;
	if (meaning->duration >= 0) {
		instance->duration = event->values[meaning->duration].number;
	} else if (!opening) {
		type->strays.unbegun += is_wanted && !is_birth(type, instance);
		return NULL;
	} else if (MAX(pairs->lost_until[opening->place], pairs->lost_until[place_of(event)]) >
			   opening->time ||
		   pauses_divide(event->pauses, opening->time, event->wall_time)) {
		give_up(pairs, opening, false, &opening->type->strays.doubtful);
		return NULL;
	} else {
		instance->duration = event->wall_time > opening->time ?
					     (uint64_t)event->wall_time - opening->time :
					     0;
	}
	instance->type = type;
	instance->opening = opening;
	instance->thread = opening ? opening->thread : thread;
	instance->has_moved = instance->thread != thread;
	instance->begin =
		opening ? opening->time :
			  (int64_t)(event->wall_time - MIN(instance->duration, event->time));
	instance->has_failed =
		instance->ret < 0 &&
		(type->kind == PAIR_SYSCALL ? instance->ret >= -ERRNO_MAX : meaning->is_signed_ret);
	instance->end = event->wall_time;
	nest_instance(instance, type->kind == PAIR_SPAN ? event->values[0].number : 0);
	if (opening)
		close_opening(pairs, opening);
	recycle(pairs, pairs->ended);
	pairs->ended = opening;
	return instance;
}

void pairs_lose(struct pairs *pairs, const struct event *event, int64_t until)
{
	pairs->lost_until[place_of(event)] = MAX(pairs->lost_until[place_of(event)], until);
}

void pairs_shed(struct pairs *pairs)
{
	leave_unended(pairs, pairs->oldest, false);
}

void pairs_finish(struct pairs *pairs)
{
	while (pairs->oldest)
		leave_unended(pairs, pairs->oldest, true);
}

const struct pair_type *thread_syscall(const struct thread *thread, int64_t since)
{
	const struct opening *call = thread->nest ? thread->nest->syscall : NULL;
	return call && call->time >= since ? call->type : NULL;
}
