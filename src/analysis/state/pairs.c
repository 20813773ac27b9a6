#include "analysis/state/pairs.h"

#include <stdlib.h>
#include <sys/param.h>

#include "analysis/common/probed_calls.h"
#include "analysis/state/unfinished_pairs.h"

/* Past so many, the oldest entry is given up, so that memory does not grow with a trace. */
enum { OPEN_MAX = 1 << 18, EARLIER_FEW = 16, EARLIER_MANY = 2048, ERRNO_MAX = 4095 };

/* Nested pairs that have ended, and that none since has enclosed. */
struct stretch {
	int64_t begin;
	int64_t end;
	uint64_t covered; /* before it */
	uint64_t span_id; /* or 0 */
};

struct nest {
	struct open_pair *newest;
	struct open_pair *syscall;
	uint64_t covered; /* by nested pairs that have ended */
	size_t earlier_count;
	size_t earlier_room;
	struct stretch earlier[]; /* for exits that come without their entries */
};

void pairs_init(struct pairs *pairs, struct type_infos *infos)
{
	size_t count = infos->recordings.count;
	*pairs = (struct pairs){ infos, .losses = xcalloc(count, sizeof(struct known_losses)) };
	pairs->may_lack_events = count != 1 || infos->recordings.items->gaps.count;
	for (struct known_losses *losses = pairs->losses; losses < pairs->losses + count;
	     losses++) {
		for (size_t i = 0; i < PLACES; i++)
			losses->by_place[i] = INT64_MIN;
		losses->by_tracer[0] = losses->by_tracer[1] = losses->of_probes = INT64_MIN;
	}
}

static void free_list(struct open_pair *entered)
{
	for (struct open_pair *older; entered; entered = older) {
		older = entered->links[OF_ALL].older;
		text_destroy(&entered->note);
		text_destroy(&entered->entry_storage);
		free(entered);
	}
}

static inline void recycle(struct pairs *pairs, struct open_pair *entered)
{
	if (entered) {
		entered->links[OF_ALL].older = pairs->spare;
		pairs->spare = entered;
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

static inline void link_in(struct open_pair **newest, struct open_pair *entered,
			   enum open_pair_list list)
{
	entered->links[list] = (struct open_pair_links){ *newest, NULL };
	if (*newest)
		(*newest)->links[list].newer = entered;
	*newest = entered;
}

static inline void link_out(struct open_pair **newest, const struct open_pair *entered,
			    enum open_pair_list list)
{
	struct open_pair_links links = entered->links[list];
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

static void unindex(struct pairs *pairs, const struct open_pair *entered)
{
	struct open_pair *newest = map_get(&pairs->by_key, entered->key);
	link_out(&newest, entered, OF_KEY);
	if (newest)
		map_put(&pairs->by_key, entered->key, newest);
	else
		map_take(&pairs->by_key, entered->key);
}

static inline void close_pair(struct pairs *pairs, struct open_pair *entered)
{
	struct nest *nest = entered->thread->nest;
	nest->syscall = nest->syscall == entered ? NULL : nest->syscall;
	pairs->oldest = pairs->oldest == entered ? entered->links[OF_ALL].newer : pairs->oldest;
	link_out(&nest->newest, entered, OF_THREAD);
	link_out(&pairs->newest, entered, OF_ALL);
	if (entered->marks.is_indexed)
		unindex(pairs, entered);
	if (entered->type->kind == PAIR_CHOSEN)
		entered->type->open_count--;
	pairs->open_count--;
}

/* Where no exit at all was recorded, entries are plain events and no figure lacks them. */
static bool expects_exit(const struct pairs *pairs, const struct pair_type *type)
{
	return type->kind != PAIR_SYSCALL || pairs->infos->has_syscalls;
}

static void give_up(struct pairs *pairs, struct open_pair *entered)
{
	if (pairs->on_unended)
		pairs->on_unended(pairs->argument, entered, false, NULL);
	close_pair(pairs, entered);
	recycle(pairs, entered);
}

static void leave_unended(struct pairs *pairs, struct open_pair *entered)
{
	entered->type->unmatched.unended += entered->is_wanted &&
					    expects_exit(pairs, entered->meant);
	give_up(pairs, entered);
}

void pairs_abandon_oldest(struct pairs *pairs, bool is_at_end, const struct instance *unfinished)
{
	struct open_pair *entered = pairs->oldest;
	bool counts = unfinished || expects_exit(pairs, entered->meant);
	entered->type->unmatched.unended += entered->is_wanted && counts;
	if (pairs->on_unended)
		pairs->on_unended(pairs->argument, entered, is_at_end && counts, unfinished);
	close_pair(pairs, entered);
	recycle(pairs, entered);
}

/* The thread has gone on to another system call. */
static void leave_syscall(struct pairs *pairs, struct open_pair *call)
{
	call->type->is_one_sided = !call->type->has_exits;
	leave_unended(pairs, call);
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

static uint64_t chosen_key(const struct event *event, int index)
{
	const struct value *value = &event->values[index];
	struct field_type type = event->type->fields[index].type;
	return type.shape == SHAPE_NUMBER ?
		       value->number :
		       bytes_hash(HASH_START, value->data, value->count * type.size);
}

/* The same for one thread in all the recordings of a boot, and another for each idle CPU. */
static uint64_t thread_identity(const struct thread *thread, const struct event *event)
{
	uint32_t space = thread->tid ? thread->pid_ns : (uint32_t)event->cpu;
	uint32_t id = thread->tid < 0 ? ~(uint32_t)thread->pid : (uint32_t)thread->tid;
	return ((uint64_t)space << 32 | id) + ((uint64_t)thread->tasks->recording->boot << 56);
}

static inline uint64_t key_of(const struct event *event, struct pair_type *type, int chosen,
			      const struct thread *thread)
{
	// Only the halves of a chosen pair can be in different recordings.
	uint64_t key = (uintptr_t)thread;
	if (type->kind == PAIR_SPAN)
		key = span_key(event) ^ (uintptr_t)thread->tasks << 8;
	else if (type->kind == PAIR_FUNCTION)
		key = call_key(event) ^ (uintptr_t)thread->tasks;
	else if (type->kind == PAIR_INSTRUMENTED && event->type->field_count > 1)
		key ^= event->values[0].number << 16;
	else if (type->has_key)
		key = chosen_key(event, chosen);
	else if (type->kind == PAIR_CHOSEN)
		key = thread_identity(thread, event);
	return key + type->index * UINT64_C(0x9e3779b97f4a7c15);
}

struct open_pair *pairs_begin(struct pairs *pairs, const struct event *event,
			      const struct type_info *info, struct thread *thread, bool is_wanted)
{
	struct pair_type *type = info->begins;
	struct nest *nest = nest_of(thread);
	bool is_syscall = type->kind == PAIR_SYSCALL;
	if (is_syscall && thread->tid < 0) {
		type->unmatched.unended += is_wanted && expects_exit(pairs, type);
		return NULL;
	}
	if (is_syscall && nest->syscall) {
		leave_syscall(pairs, nest->syscall);
		if (!expects_exit(pairs, type))
			type->is_one_sided = true;
	}
	if (pairs->open_count == OPEN_MAX)
		leave_unended(pairs, pairs->oldest);

	struct open_pair *entered = pairs->spare ? pairs->spare : xcalloc(1, sizeof(*entered));
	pairs->spare = entered->links[OF_ALL].older;
	entered->type = type->kind == PAIR_INSTRUMENTED ?
				type_infos_find_function(pairs->infos, event) :
				type;
	entered->meant = type;
	entered->thread = thread;
	entered->time = event->wall_time;
	entered->key = key_of(event, type, info->begin_key, thread);
	entered->covered = nest->covered;
	entered->place = event_place(event);
	entered->type_index = event->type_index;
	entered->marks = (struct open_pair_marks){ 0 };
	entered->is_wanted = is_wanted;
	entered->is_astray = thread->tid < 0;
	entered->shares_begin = nest->newest && nest->newest->time == event->wall_time;
	entered->note.length = 0;
	entered->entry = NULL;
	if (type->kind == PAIR_FUNCTION) {
		entered->return_address = event->values[CALL_CALLER_FIELD].number;
		if (nest->newest)
			note_repeated_call(pairs->infos->reader, nest->newest, type, event);
	} else if (type->kind == PAIR_CHOSEN) {
		type->open_count++;
	}
	link_in(&nest->newest, entered, OF_THREAD);
	link_in(&pairs->newest, entered, OF_ALL);
	nest->syscall = is_syscall ? entered : nest->syscall;
	pairs->oldest = pairs->open_count++ ? pairs->oldest : entered;
	return entered;
}

static struct open_pair *find_latest(struct pairs *pairs, uint64_t key,
				     const struct pair_type *type)
{
	pairs_index_all(pairs);
	struct open_pair *latest = map_get(&pairs->by_key, key);
	return latest && latest->meant == type ? latest : NULL;
}

/* Returns the narrowest reach that takes in both threads. */
static enum reach closeness(const struct open_pair *start, const struct thread *thread,
			    uint32_t place)
{
	if (open_pair_is_on(start, thread, place))
		return OWN_THREAD;
	return threads_share_process(start->thread, thread) ? OWN_PROCESS : ANY_THREAD;
}

/* The starts before one that has ended may be stale, so only those close to them may end them. */
static void overtake_earlier(struct pairs *pairs, const struct open_pair *ended,
			     enum reach ended_by)
{
	struct open_pair *at = ended->links[OF_KEY].older;
	for (int i = 0; at && i < SAME_KEY_SEARCH; i++) {
		struct open_pair *earlier = at;
		at = at->links[OF_KEY].older;
		enum reach shared = closeness(earlier, ended->thread, ended->place);
		if (shared == OWN_THREAD && ended->type->has_key) {
			leave_unended(pairs, earlier);
			continue;
		}
		earlier->marks.reach = MAX(earlier->marks.reach, MIN(shared + 1, OWN_THREAD));
		// A pair that stays in its own thread or process says nothing of another's key.
		earlier->marks.may_be_stale |= ended_by <= shared;
	}
}

/* Whether the user would have been shown the pair, had these two events been its halves. */
static bool would_be_wanted(const struct pairs *pairs, const struct open_pair *start,
			    const struct event *end, bool is_wanted)
{
	return start->type->kind == PAIR_CHOSEN && pairs->passes_filter ?
		       pairs->passes_filter(pairs->state, start, end) :
		       is_wanted;
}

/* Several threads or processes may each use a key for themselves, or all for one thing. */
static struct open_pair *match_chosen(struct pairs *pairs, uint64_t key, struct pair_type *type,
				      const struct thread *thread, const struct event *end,
				      bool is_wanted)
{
	uint32_t place = event_place(end);
	struct open_pair *latest = find_latest(pairs, key, type), *closest = latest, *at = latest;
	if (!latest)
		return NULL;
	enum reach best = closeness(latest, thread, place), of_latest = best;
	for (int i = 0; best != OWN_THREAD && i < SAME_KEY_SEARCH && (at = at->links[OF_KEY].older);
	     i++) {
		enum reach shared = closeness(at, thread, place);
		if (at->meant == type && shared > best && shared >= at->marks.reach) {
			closest = at;
			best = shared;
		}
	}
	if (best < closest->marks.reach)
		return NULL;
	if (closest != latest && pairs->self_ended) {
		latest->marks.contested = of_latest + 1;
	} else if (closest != latest &&
		   !(pairs->ends_by_itself && pairs->ends_by_itself(pairs->state, latest))) {
		type->unmatched.ambiguous += would_be_wanted(pairs, closest, end, is_wanted) ||
					     would_be_wanted(pairs, latest, end, is_wanted);
		leave_unended(pairs, closest);
		leave_unended(pairs, latest);
		return NULL;
	}
	if (closest->marks.contested && best >= closest->marks.contested)
		map_put(pairs->self_ended, open_pair_identity(closest), pairs);
	if (closest->links[OF_KEY].older)
		overtake_earlier(pairs, closest, best);
	return closest;
}

static inline struct open_pair *find_open_pair(struct pairs *pairs, const struct event *event,
					       const struct type_info *info, struct thread *thread,
					       bool is_wanted)
{
	struct pair_type *type = info->ends;
	struct nest *nest = nest_of(thread);
	if (type->kind == PAIR_SYSCALL) {
		if (nest->syscall && nest->syscall->type != type)
			leave_syscall(pairs, nest->syscall);
		return nest->syscall;
	}
	uint64_t key = key_of(event, type, info->end_key, thread);
	if (type->kind == PAIR_CHOSEN && type->open_count > 1)
		return match_chosen(pairs, key, type, thread, event, is_wanted);
	if (nest->newest && nest->newest->key == key && nest->newest->meant == type &&
	    !nest->newest->marks.contested)
		return nest->newest;
	return type->kind == PAIR_CHOSEN ?
		       match_chosen(pairs, key, type, thread, event, is_wanted) :
		       find_latest(pairs, key, type);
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
	const struct open_pair *entered = instance->entered;
	size_t kept = nest->earlier_count;
	for (; kept; kept--) {
		const struct stretch *earlier = &nest->earlier[kept - 1];
		if (earlier->begin < instance->begin &&
		    (entered || !began_within(earlier, instance, span_id)))
			break;
		if (!entered && earlier->begin <= instance->begin) {
			instance->end -= instance->begin - (earlier->begin - 1);
			instance->begin = earlier->begin - 1;
		}
	}
	uint64_t before = entered		     ? entered->covered :
			  kept < nest->earlier_count ? nest->earlier[kept].covered :
						       nest->covered;
	instance->shares_begin = entered && entered->shares_begin;
	instance->is_nested =
		entered ? !entered->is_astray && !instance->has_moved :
			  instance->thread->tid >= 0 &&
				  (!kept || nest->earlier[kept - 1].end <= instance->begin);
	instance->self = instance->duration;
	if (!instance->is_nested)
		return;
	// Those that began inside it will end outside it.
	for (struct open_pair *at = nest->newest;
	     at && at != entered && (entered || at->time > instance->begin);
	     at = at->links[OF_THREAD].older) {
		at->is_astray = true;
		at->marks.is_left |= instance->type->kind != PAIR_CHOSEN;
	}
	instance->self -= MIN(nest->covered - before, instance->duration);
	nest->covered = before + instance->duration;
	nest->earlier[kept] = (struct stretch){ instance->begin, instance->end, before, span_id };
	nest->earlier_count = kept + 1;
	if (nest->earlier_count < nest->earlier_room)
		return;
	if (!entered && nest->earlier_room < EARLIER_MANY)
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

/* Whether the true end of this start, or the true start of this end, may be missing. */
static bool is_in_doubt(const struct pairs *pairs, const struct open_pair *entered,
			const struct event *end, const struct thread *thread)
{
	const struct recording_info *from = entered->thread->tasks->recording;
	const struct recording_info *to = thread->tasks->recording;
	const struct task *task = entered->thread->task;
	if (task && open_pair_is_kernels(entered) && task->ran_elsewhere_until > entered->time)
		return true;
	if (MAX(pairs->losses[from->index].by_place[entered->place],
		pairs->losses[to->index].by_place[event_place(end)]) > entered->time ||
	    pauses_divide(&to->gaps, entered->time, end->wall_time))
		return true;
	return from != to && (to->begin > entered->time ||
			      (from->end != INT64_MIN && from->end < end->wall_time) ||
			      pauses_divide(&from->gaps, entered->time, end->wall_time));
}

static inline void judge_result(struct instance *instance, const struct type_info *info)
{
	// An untyped result is negative if it is an int or a long that has its top bit set.
	const uint64_t sign_bits = UINT64_C(1) << 63 | UINT64_C(1) << 31;
	instance->has_failed = instance->may_have_failed = false;
	if (instance->ret >= 0 && info->result < RET_UNTYPED)
		return;
	bool is_syscall = instance->type->kind == PAIR_SYSCALL;
	instance->has_failed = instance->ret < 0 && (is_syscall ? instance->ret >= -ERRNO_MAX :
								  info->result == RET_SIGNED);
	instance->may_have_failed = info->result >= RET_UNTYPED &&
				    (info->result == RET_UNREADABLE || instance->ret & sign_bits);
}

const struct instance *pairs_end(struct pairs *pairs, const struct event *event,
				 const struct type_info *info, struct thread *thread,
				 bool is_wanted)
{
	struct pair_type *type = info->ends;
	struct open_pair *entered = find_open_pair(pairs, event, info, thread, is_wanted);
	struct instance *instance = &pairs->instance;
	if (entered)
		type = entered->type;
	else if (type->kind == PAIR_INSTRUMENTED && event->type->field_count)
		type = type_infos_find_function(pairs->infos, event);
	instance->has_ret = info->ret >= 0;
	instance->ret = instance->has_ret ? (int64_t)event->values[info->ret].number : 0;
	if (info->duration >= 0) {
		instance->duration = event->values[info->duration].number;
	} else if (!entered) {
		type->unmatched.unbegun += is_wanted && !is_birth(type, instance);
		return NULL;
	} else if (pairs->may_lack_events && is_in_doubt(pairs, entered, event, thread)) {
		entered->type->unmatched.doubtful +=
			would_be_wanted(pairs, entered, event, entered->is_wanted || is_wanted);
		give_up(pairs, entered);
		return NULL;
	} else {
		instance->duration = event->wall_time > entered->time ?
					     (uint64_t)event->wall_time - entered->time :
					     0;
	}
	instance->type = type;
	instance->entered = entered;
	instance->thread = entered ? entered->thread : thread;
	instance->has_moved = !threads_are_same(instance->thread, thread);
	instance->begin =
		entered ? entered->time :
			  (int64_t)(event->wall_time - MIN(instance->duration, event->time));
	judge_result(instance, info);
	instance->end = event->wall_time;
	nest_instance(instance, type->kind == PAIR_SPAN ? event->values[0].number : 0);
	if (entered)
		close_pair(pairs, entered);
	recycle(pairs, pairs->ended);
	pairs->ended = entered;
	return instance;
}

static void raise_to(int64_t *time, int64_t until)
{
	*time = MAX(*time, until);
}

void pairs_lose(struct pairs *pairs, size_t recording, const struct event *event, int64_t until)
{
	pairs->may_lack_events = true;
	raise_to(&pairs->losses[recording].by_place[event_place(event)], until);
	raise_to(&pairs->losses[recording].by_tracer[event->is_kernel], until);
}

void pairs_lose_everywhere(struct pairs *pairs, size_t recording, int64_t until)
{
	struct known_losses *losses = &pairs->losses[recording];
	pairs->may_lack_events = true;
	for (size_t i = 0; i < PLACES; i++)
		raise_to(&losses->by_place[i], until);
	raise_to(&losses->by_tracer[0], until);
	raise_to(&losses->by_tracer[1], until);
}

void pairs_lose_probes(struct pairs *pairs, size_t recording, int64_t until)
{
	raise_to(&pairs->losses[recording].of_probes, until);
}

const struct pair_type *thread_syscall(const struct thread *thread, int64_t since)
{
	const struct open_pair *call = thread->nest ? thread->nest->syscall : NULL;
	return call && call->time >= since ? call->type : NULL;
}
