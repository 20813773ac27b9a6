#include "analysis/state/pairs.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/common/probed_calls.h"
#include "analysis/state/unfinished_pairs.h"

/*
 * Beyond OPEN_MAX open pairs, the oldest is abandoned, so that memory does not grow with a trace. A
 * thread remembers EARLIER_FEW ended intervals, or up to EARLIER_MANY if its exits come without
 * entries.
 */
enum { OPEN_MAX = 1 << 18, EARLIER_FEW = 16, EARLIER_MANY = 2048, ERRNO_MAX = 4095 };

/* The time of a nested instance that has ended, or of several, which no later instance encloses. */
struct ended_interval {
	int64_t begin;
	int64_t end;
	uint64_t nested_time; /* the thread's `nested_time` before the interval */
	uint64_t span_id;     /* 0 unless the instance was a span */
};

/* One thread's open pairs, and what its ended ones mean for the self time of those around them. */
struct thread_nesting {
	struct open_pair *newest;  /* the head of the list OF_THREAD */
	struct open_pair *syscall; /* the open system call, or NULL */
	uint64_t nested_time;	   /* the total time that ended nested instances cover */
	size_t earlier_count;
	size_t earlier_room;
	/* Oldest first; lets an exit without an entry find its self time. */
	struct ended_interval earlier[];
};

void pairs_init(struct pairs *pairs, struct type_infos *infos)
{
	size_t count = infos->recordings.count;
	*pairs = (struct pairs){ infos, .losses = xcalloc(count, sizeof(struct known_losses)) };
	pairs->may_lack_events = count != 1 || infos->recordings.items->gaps.count;
	for (struct known_losses *losses = pairs->losses; losses < pairs->losses + count;
	     losses++) {
		for (size_t i = 0; i < STREAM_SLOTS; i++)
			losses->by_stream_slot[i] = INT64_MIN;
		losses->by_tracer[0] = losses->by_tracer[1] = losses->of_probes = INT64_MIN;
	}
}

static void free_list(struct open_pair *open)
{
	for (struct open_pair *older; open; open = older) {
		older = open->links[OF_ALL].older;
		text_destroy(&open->user_data);
		text_destroy(&open->entry_storage);
		free(open);
	}
}

static inline void recycle(struct pairs *pairs, struct open_pair *open)
{
	if (open) {
		open->links[OF_ALL].older = pairs->spare;
		pairs->spare = open;
	}
}

void pairs_destroy(struct pairs *pairs)
{
	recycle(pairs, pairs->ended);
	free_list(pairs->newest);
	free_list(pairs->spare);
	map_destroy(&pairs->by_key, NULL);
	free(pairs->losses);
}

static inline void link_in(struct open_pair **newest, struct open_pair *open,
			   enum open_pair_list list)
{
	open->links[list] = (struct open_pair_links){ *newest, NULL };
	if (*newest)
		(*newest)->links[list].newer = open;
	*newest = open;
}

static inline void link_out(struct open_pair **newest, const struct open_pair *open,
			    enum open_pair_list list)
{
	struct open_pair_links links = open->links[list];
	if (links.older)
		links.older->links[list].newer = links.newer;
	*(links.newer ? &links.newer->links[list].older : newest) = links.older;
}

void pairs_index_all(struct pairs *pairs)
{
	struct open_pair *first = NULL;
	for (struct open_pair *at = pairs->newest; at && !at->marks.is_indexed;
	     at = at->links[OF_ALL].older)
		first = at;
	for (struct open_pair *at = first; at; at = at->links[OF_ALL].newer) {
		struct open_pair *same = map_put(&pairs->by_key, at->key, at);
		link_in(&same, at, OF_KEY);
		at->marks.is_indexed = true;
	}
}

static void unindex(struct pairs *pairs, const struct open_pair *open)
{
	struct open_pair *newest = map_get(&pairs->by_key, open->key);
	link_out(&newest, open, OF_KEY);
	if (newest)
		map_put(&pairs->by_key, open->key, newest);
	else
		map_take(&pairs->by_key, open->key);
}

static inline void close_pair(struct pairs *pairs, struct open_pair *open)
{
	struct thread_nesting *nesting = open->thread->nesting;
	nesting->syscall = nesting->syscall == open ? NULL : nesting->syscall;
	pairs->oldest = pairs->oldest == open ? open->links[OF_ALL].newer : pairs->oldest;
	link_out(&nesting->newest, open, OF_THREAD);
	link_out(&pairs->newest, open, OF_ALL);
	if (open->marks.is_indexed)
		unindex(pairs, open);
	if (open->type->kind == PAIR_CUSTOM)
		open->type->open_count--;
	pairs->open_count--;
}

/*
 * Returns whether a missing exit counts as unmatched. If no system call's exit was recorded at all,
 * the entries are plain events, and no statistic lacks them.
 */
static bool expects_exit(const struct pairs *pairs, const struct pair_type *type)
{
	return type->kind != PAIR_SYSCALL || pairs->infos->has_syscalls;
}

static void abandon(struct pairs *pairs, struct open_pair *open)
{
	if (pairs->on_abandoned)
		pairs->on_abandoned(pairs->argument, open, false, NULL);
	close_pair(pairs, open);
	recycle(pairs, open);
}

static void abandon_as_unmatched(struct pairs *pairs, struct open_pair *open)
{
	open->type->unmatched.without_end += open->is_wanted &&
					     expects_exit(pairs, open->declared_type);
	abandon(pairs, open);
}

void pairs_abandon_oldest(struct pairs *pairs, bool is_at_end,
			  const struct pair_instance *unfinished)
{
	struct open_pair *open = pairs->oldest;
	bool counts = unfinished || expects_exit(pairs, open->declared_type);
	open->type->unmatched.without_end += open->is_wanted && counts;
	if (pairs->on_abandoned)
		pairs->on_abandoned(pairs->argument, open, is_at_end && counts, unfinished);
	close_pair(pairs, open);
	recycle(pairs, open);
}

void pairs_abandon_unwound(struct pairs *pairs)
{
	for (struct open_pair *open = pairs->oldest, *newer; open; open = newer) {
		newer = open->links[OF_ALL].newer;
		if (open->marks.is_unwound &&
		    (open->type->kind == PAIR_FUNCTION || open->type->kind == PAIR_INSTRUMENTED))
			abandon_as_unmatched(pairs, open);
	}
}

/* Abandons a system call whose thread has gone on to another one. */
static void leave_syscall(struct pairs *pairs, struct open_pair *call)
{
	call->type->is_entry_only = !call->type->has_exits;
	abandon_as_unmatched(pairs, call);
}

static struct thread_nesting *nesting_grow(struct thread *thread, size_t room)
{
	bool is_new = !thread->nesting;
	thread->nesting = xrealloc(thread->nesting, sizeof(struct thread_nesting) +
							    room * sizeof(struct ended_interval));
	if (is_new)
		*thread->nesting = (struct thread_nesting){ 0 };
	thread->nesting->earlier_room = room;
	return thread->nesting;
}

static inline struct thread_nesting *nesting_of(struct thread *thread)
{
	return thread->nesting ? thread->nesting : nesting_grow(thread, EARLIER_FEW);
}

/*
 * Returns the value of a custom pair's key field. A string is reduced to a 64-bit hash, since
 * copying and comparing it would slow down every start and end.
 */
static uint64_t custom_key(const struct event *event, int index)
{
	const struct field_value *value = &event->values[index];
	struct field_type type = event->type->fields[index].type;
	return type.shape == SHAPE_NUMBER ?
		       value->number :
		       bytes_hash(HASH_START, value->data, value->count * type.size);
}

/*
 * Returns a number that is the same for one thread in all the recordings of a boot, and differs
 * between the idle tasks of different CPUs.
 */
static uint64_t thread_identity(const struct thread *thread, const struct event *event)
{
	uint32_t space = thread->tid ? thread->pid_ns : (uint32_t)event->cpu;
	uint32_t id = thread->tid < 0 ? ~(uint32_t)thread->pid : (uint32_t)thread->tid;
	return ((uint64_t)space << 32 | id) + ((uint64_t)thread->recording->info->boot << 56);
}

static inline uint64_t key_of(const struct event *event, struct pair_type *type, int key_field,
			      const struct thread *thread)
{
	// Only a custom pair's start and end can be in different recordings, so the other keys
	// include the address of the thread or the recording.
	uint64_t key = (uintptr_t)thread;
	if (type->kind == PAIR_SPAN)
		key = span_key(event) ^ (uintptr_t)thread->recording << 8;
	else if (type->kind == PAIR_FUNCTION)
		key = call_key(event) ^ (uintptr_t)thread->recording;
	else if (type->kind == PAIR_INSTRUMENTED && event->type->field_count > 1)
		key ^= event->values[0].number << 16;
	else if (type->has_key)
		key = custom_key(event, key_field);
	else if (type->kind == PAIR_CUSTOM)
		key = thread_identity(thread, event);
	return key + type->index * UINT64_C(0x9e3779b97f4a7c15);
}

struct open_pair *pairs_begin(struct pairs *pairs, const struct event *event,
			      const struct type_info *info, struct thread *thread, bool is_wanted)
{
	struct pair_type *type = info->begins;
	struct thread_nesting *nesting = nesting_of(thread);
	bool is_syscall = type->kind == PAIR_SYSCALL;
	if (is_syscall && thread->tid < 0) {
		type->unmatched.without_end += is_wanted && expects_exit(pairs, type);
		return NULL;
	}
	if (is_syscall && nesting->syscall) {
		leave_syscall(pairs, nesting->syscall);
		if (!expects_exit(pairs, type))
			type->is_entry_only = true;
	}
	if (pairs->open_count == OPEN_MAX)
		abandon_as_unmatched(pairs, pairs->oldest);

	struct open_pair *open = pairs->spare ? pairs->spare : xcalloc(1, sizeof(*open));
	pairs->spare = open->links[OF_ALL].older;
	open->type = type->kind == PAIR_INSTRUMENTED ?
			     type_infos_find_function(pairs->infos, event) :
			     type;
	open->declared_type = type;
	open->thread = thread;
	open->time = event->wall_time;
	open->key = key_of(event, type, info->begin_key, thread);
	open->nested_time = nesting->nested_time;
	open->stream_slot = event_stream_slot(event);
	open->type_index = event->type_index;
	open->marks = (struct open_pair_marks){ 0 };
	open->is_wanted = is_wanted;
	open->breaks_nesting = thread->tid < 0;
	open->shares_begin = nesting->newest && nesting->newest->time == event->wall_time;
	open->user_data.length = 0;
	open->entry = NULL;
	if (type->kind == PAIR_FUNCTION) {
		open->return_address = event->values[CALL_CALLER_FIELD].number;
		if (nesting->newest)
			note_repeated_call(pairs->infos->reader, nesting->newest, type, event);
	} else if (type->kind == PAIR_CUSTOM) {
		type->open_count++;
	}
	link_in(&nesting->newest, open, OF_THREAD);
	link_in(&pairs->newest, open, OF_ALL);
	nesting->syscall = is_syscall ? open : nesting->syscall;
	pairs->oldest = pairs->open_count++ ? pairs->oldest : open;
	return open;
}

static struct open_pair *find_latest(struct pairs *pairs, uint64_t key,
				     const struct pair_type *type)
{
	pairs_index_all(pairs);
	struct open_pair *latest = map_get(&pairs->by_key, key);
	return latest && latest->declared_type == type ? latest : NULL;
}

/* Returns how closely `thread` is related to the thread of `start`. */
static enum proximity proximity_of(const struct open_pair *start, const struct thread *thread,
				   uint32_t stream_slot)
{
	if (open_pair_is_on(start, thread, stream_slot))
		return SAME_THREAD;
	return threads_share_process(start->thread, thread) ? SAME_PROCESS : ANY_THREAD;
}

/*
 * Handles the earlier starts with the key of a start that has ended. They may be stale, so from
 * here on only a thread that is more closely related to them may end them.
 */
static void restrict_earlier_starts(struct pairs *pairs, const struct open_pair *ended,
				    enum proximity ended_by)
{
	struct open_pair *at = ended->links[OF_KEY].older;
	for (int i = 0; at && i < SAME_KEY_SEARCH; i++) {
		struct open_pair *earlier = at;
		at = at->links[OF_KEY].older;
		enum proximity shared = proximity_of(earlier, ended->thread, ended->stream_slot);
		if (shared == SAME_THREAD && ended->type->has_key) {
			abandon_as_unmatched(pairs, earlier);
			continue;
		}
		earlier->marks.min_proximity =
			MAX(earlier->marks.min_proximity, MIN(shared + 1, SAME_THREAD));
		// A pair that stays within its own thread or process says nothing about the use of
		// its key elsewhere.
		earlier->marks.may_be_stale |= ended_by <= shared;
	}
}

/* Returns whether the query would have selected the pair, had `start` and `end` been matched. */
static bool would_be_wanted(const struct pairs *pairs, const struct open_pair *start,
			    const struct event *end, bool is_wanted)
{
	return start->type->kind == PAIR_CUSTOM && pairs->passes_filter ?
		       pairs->passes_filter(pairs->state, start, end) :
		       is_wanted;
}

/*
 * Returns the start that a custom pair's end belongs to, or NULL if there is none or it is
 * ambiguous. Threads and processes may each use a key for themselves, or may share it.
 */
static struct open_pair *match_custom(struct pairs *pairs, uint64_t key, struct pair_type *type,
				      const struct thread *thread, const struct event *end,
				      bool is_wanted)
{
	uint32_t stream_slot = event_stream_slot(end);
	struct open_pair *latest = find_latest(pairs, key, type), *closest = latest, *at = latest;
	if (!latest)
		return NULL;
	enum proximity best = proximity_of(latest, thread, stream_slot), of_latest = best;
	for (int i = 0;
	     best != SAME_THREAD && i < SAME_KEY_SEARCH && (at = at->links[OF_KEY].older); i++) {
		enum proximity shared = proximity_of(at, thread, stream_slot);
		if (at->declared_type == type && shared > best &&
		    shared >= at->marks.min_proximity) {
			closest = at;
			best = shared;
		}
	}
	if (best < closest->marks.min_proximity)
		return NULL;
	if (closest != latest && pairs->starts_with_own_end) {
		latest->marks.contested_proximity = of_latest + 1;
	} else if (closest != latest &&
		   !(pairs->gets_own_end && pairs->gets_own_end(pairs->state, latest))) {
		type->unmatched.ambiguous += would_be_wanted(pairs, closest, end, is_wanted) ||
					     would_be_wanted(pairs, latest, end, is_wanted);
		abandon_as_unmatched(pairs, closest);
		abandon_as_unmatched(pairs, latest);
		return NULL;
	}
	if (closest->marks.contested_proximity && best >= closest->marks.contested_proximity)
		map_put(pairs->starts_with_own_end, open_pair_identity(closest), pairs);
	if (closest->links[OF_KEY].older)
		restrict_earlier_starts(pairs, closest, best);
	return closest;
}

static inline struct open_pair *find_open_pair(struct pairs *pairs, const struct event *event,
					       const struct type_info *info, struct thread *thread,
					       bool is_wanted)
{
	struct pair_type *type = info->ends;
	struct thread_nesting *nesting = nesting_of(thread);
	if (type->kind == PAIR_SYSCALL) {
		if (nesting->syscall && nesting->syscall->type != type)
			leave_syscall(pairs, nesting->syscall);
		return nesting->syscall;
	}
	uint64_t key = key_of(event, type, info->end_key, thread);
	if (type->kind == PAIR_CUSTOM && type->open_count > 1)
		return match_custom(pairs, key, type, thread, event, is_wanted);
	if (nesting->newest && nesting->newest->key == key &&
	    nesting->newest->declared_type == type && !nesting->newest->marks.contested_proximity)
		return nesting->newest;
	return type->kind == PAIR_CUSTOM ?
		       match_custom(pairs, key, type, thread, event, is_wanted) :
		       find_latest(pairs, key, type);
}

/* Makes room in `earlier` by joining the intervals of its older half two by two. */
static void thin_earlier(struct thread_nesting *nesting)
{
	const size_t merged = nesting->earlier_room / 4;
	for (size_t i = 0; i < merged; i++) {
		int64_t end = nesting->earlier[2 * i + 1].end;
		nesting->earlier[i] = nesting->earlier[2 * i];
		nesting->earlier[i].end = end;
	}
	memmove(nesting->earlier + merged, nesting->earlier + 2 * merged,
		(nesting->earlier_room - 2 * merged) * sizeof(*nesting->earlier));
	nesting->earlier_count -= merged;
}

/*
 * Returns whether `earlier` really began inside an instance that has no entry, although it seems to
 * begin first. An exit that a filter has judged is stamped a little after its duration was taken,
 * so the instance seems to begin late. A thread's span ids are in the true order.
 */
static bool began_within(const struct ended_interval *earlier, const struct pair_instance *instance,
			 uint64_t span_id)
{
	enum { SLACK_NS = 20000, NUMBERED_SLACK_NS = 100000000 };
	uint64_t lead = (uint64_t)instance->begin - earlier->begin;
	if (span_id && earlier->span_id)
		return earlier->span_id > span_id && lead < NUMBERED_SLACK_NS &&
		       earlier->span_id - span_id < 1024;
	return earlier->end > instance->begin && lead < SLACK_NS;
}

/* Decides whether `instance` is nested, works out its self time, and adds it to its thread's. */
static inline void nest_instance(struct pair_instance *instance, uint64_t span_id)
{
	struct thread_nesting *nesting = instance->thread->nesting;
	const struct open_pair *open = instance->open_pair;
	size_t kept = nesting->earlier_count;
	for (; kept; kept--) {
		const struct ended_interval *earlier = &nesting->earlier[kept - 1];
		if (earlier->begin < instance->begin &&
		    (open || !began_within(earlier, instance, span_id)))
			break;
		if (!open && earlier->begin <= instance->begin) {
			instance->end -= instance->begin - (earlier->begin - 1);
			instance->begin = earlier->begin - 1;
		}
	}
	uint64_t before = open				? open->nested_time :
			  kept < nesting->earlier_count ? nesting->earlier[kept].nested_time :
							  nesting->nested_time;
	instance->shares_begin = open && open->shares_begin;
	instance->is_nested =
		open ? !open->breaks_nesting && !instance->ends_on_other_thread :
		       instance->thread->tid >= 0 &&
				(!kept || nesting->earlier[kept - 1].end <= instance->begin);
	instance->self_time = instance->duration;
	if (!instance->is_nested)
		return;
	// The open pairs that began inside this instance will end outside it.
	for (struct open_pair *at = nesting->newest;
	     at && at != open && (open || at->time > instance->begin);
	     at = at->links[OF_THREAD].older) {
		at->breaks_nesting = true;
		at->marks.is_unwound |= instance->type->kind != PAIR_CUSTOM;
	}
	instance->self_time -= MIN(nesting->nested_time - before, instance->duration);
	nesting->nested_time = before + instance->duration;
	nesting->earlier[kept] =
		(struct ended_interval){ instance->begin, instance->end, before, span_id };
	nesting->earlier_count = kept + 1;
	if (nesting->earlier_count < nesting->earlier_room)
		return;
	if (!open && nesting->earlier_room < EARLIER_MANY)
		nesting_grow(instance->thread, 2 * nesting->earlier_room);
	else
		thin_earlier(nesting);
}

/*
 * Returns whether an exit is a new task's return from its parent's clone or fork. It has no entry.
 */
static bool is_new_task_return(struct pair_type *type, const struct pair_instance *instance)
{
	return type->kind == PAIR_SYSCALL && !instance->ret &&
	       (strstr(type->name, "_clone") || strstr(type->name, "fork"));
}

/* Returns whether the true end of `open`, or the true start of `end`, may be missing. */
static bool is_in_doubt(const struct pairs *pairs, const struct open_pair *open,
			const struct event *end, const struct thread *thread)
{
	const struct recording_info *from = open->thread->recording->info;
	const struct recording_info *to = thread->recording->info;
	const struct task *task = open->thread->task;
	if (task && open_pair_is_from_kernel(open) && task->ran_on_absent_cpu_until > open->time)
		return true;
	if (MAX(pairs->losses[from->index].by_stream_slot[open->stream_slot],
		pairs->losses[to->index].by_stream_slot[event_stream_slot(end)]) > open->time ||
	    pauses_end_between(&to->gaps, open->time, end->wall_time))
		return true;
	return from != to &&
	       (to->begin > open->time || (from->end != INT64_MIN && from->end < end->wall_time) ||
		pauses_end_between(&from->gaps, open->time, end->wall_time));
}

static inline void judge_result(struct pair_instance *instance, const struct type_info *info)
{
	// An untyped result may be an int or a long, so either sign bit may make it negative.
	const uint64_t sign_bits = UINT64_C(1) << 63 | UINT64_C(1) << 31;
	instance->has_failed = instance->may_have_failed = false;
	if (instance->ret >= 0 && info->ret_form < RET_UNTYPED)
		return;
	bool is_syscall = instance->type->kind == PAIR_SYSCALL;
	instance->has_failed = instance->ret < 0 && (is_syscall ? instance->ret >= -ERRNO_MAX :
								  info->ret_form == RET_SIGNED);
	instance->may_have_failed = info->ret_form >= RET_UNTYPED &&
				    (info->ret_form == RET_UNREADABLE || instance->ret & sign_bits);
}

const struct pair_instance *pairs_end(struct pairs *pairs, const struct event *event,
				      const struct type_info *info, struct thread *thread,
				      bool is_wanted)
{
	struct pair_type *type = info->ends;
	struct open_pair *open = find_open_pair(pairs, event, info, thread, is_wanted);
	struct pair_instance *instance = &pairs->instance;
	if (open)
		type = open->type;
	else if (type->kind == PAIR_INSTRUMENTED && event->type->field_count)
		type = type_infos_find_function(pairs->infos, event);
	instance->has_ret = info->ret >= 0;
	instance->ret = instance->has_ret ? (int64_t)event->values[info->ret].number : 0;
	if (info->duration >= 0) {
		instance->duration = event->values[info->duration].number;
	} else if (!open) {
		type->unmatched.without_start += is_wanted && !is_new_task_return(type, instance);
		return NULL;
	} else if (pairs->may_lack_events && is_in_doubt(pairs, open, event, thread)) {
		open->type->unmatched.across_losses +=
			would_be_wanted(pairs, open, event, open->is_wanted || is_wanted);
		abandon(pairs, open);
		return NULL;
	} else {
		instance->duration =
			event->wall_time > open->time ? (uint64_t)event->wall_time - open->time : 0;
	}
	instance->type = type;
	instance->open_pair = open;
	instance->thread = open ? open->thread : thread;
	instance->ends_on_other_thread = !threads_are_same(instance->thread, thread);
	instance->begin = open ? open->time :
				 (int64_t)(event->wall_time - MIN(instance->duration, event->time));
	judge_result(instance, info);
	instance->end = event->wall_time;
	nest_instance(instance, type->kind == PAIR_SPAN ? event->values[0].number : 0);
	if (open)
		close_pair(pairs, open);
	recycle(pairs, pairs->ended);
	pairs->ended = open;
	return instance;
}

static void raise_to(int64_t *time, int64_t until)
{
	*time = MAX(*time, until);
}

void pairs_note_loss(struct pairs *pairs, size_t recording_index, const struct event *event,
		     int64_t until)
{
	pairs->may_lack_events = true;
	raise_to(&pairs->losses[recording_index].by_stream_slot[event_stream_slot(event)], until);
	raise_to(&pairs->losses[recording_index].by_tracer[event->is_kernel], until);
}

void pairs_note_loss_everywhere(struct pairs *pairs, size_t recording_index, int64_t until)
{
	struct known_losses *losses = &pairs->losses[recording_index];
	pairs->may_lack_events = true;
	for (size_t i = 0; i < STREAM_SLOTS; i++)
		raise_to(&losses->by_stream_slot[i], until);
	raise_to(&losses->by_tracer[0], until);
	raise_to(&losses->by_tracer[1], until);
}

void pairs_note_probe_loss(struct pairs *pairs, size_t recording_index, int64_t until)
{
	raise_to(&pairs->losses[recording_index].of_probes, until);
}

const struct pair_type *thread_syscall(const struct thread *thread, int64_t since)
{
	const struct open_pair *call = thread->nesting ? thread->nesting->syscall : NULL;
	return call && call->time >= since ? call->type : NULL;
}
