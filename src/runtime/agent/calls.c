#include "runtime/agent/calls.h"

#include "runtime/agent/threads.h"
#include "runtime/libweft/arena.h"

#define MEMORY_MAX (UINT64_C(256) << 20)

enum { BUCKET_BITS = 12 };

static struct stack_page *_Atomic buckets[1 << BUCKET_BITS];
static _Atomic uint64_t memory_used;

static void *allocate(size_t size)
{
	return add_relaxed(&memory_used, size) < MEMORY_MAX ? arena_allocate(size) : NULL;
}

struct stack_page *stack_page_find(struct thread_row *row, uint64_t number, bool adds)
{
	struct stack_page *_Atomic *bucket =
		&buckets[number * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
	struct stack_page *first = atomic_load(bucket), *page, *fresh = NULL;
	for (;;) {
		for (page = first; page && page->number != number;)
			page = page->next;
		if (page)
			break;
		if (!adds || (!fresh && !(fresh = allocate(sizeof(*fresh)))))
			return NULL;
		fresh->number = number;
		fresh->next = first;
		if (atomic_compare_exchange_strong(bucket, &first, fresh))
			first = fresh;
	}
	__atomic_store_n(&row->stack_page, page, __ATOMIC_RELAXED);
	return page;
}

static bool is_abandoned(const struct call *call, const struct thread_row *row,
			 const struct table_site *site, uint64_t caller)
{
	// The child of a vfork runs on the stack where its parent's calls are still in progress.
	if (call->pid != writer_pid(row->cache.writer))
		return !(row->sharing & SHARING_VFORK);
	return call->site == site || call->caller != caller ||
	       call->run != load_relaxed(&call->session->run) ||
	       load_relaxed(&call->session->has_ended);
}

struct call *calls_make_room(struct call **list, const struct thread_row *row,
			     const struct table_site *site, uint64_t caller, size_t size)
{
	struct call *chosen = NULL;
	unsigned depth = 0;
	for (struct call *call = *list; call; call = call->next) {
		if (call->state && call->state != CALL_LOOPS &&
		    is_abandoned(call, row, site, caller))
			call->state = CALL_FREE;
		if (call->state && call->depth >= depth)
			depth = call->depth + 1;
		if (!call->state && call->capacity >= size && !chosen)
			chosen = call;
	}
	if (!chosen) {
		// Sizes are rounded up, so that a place does not collect one call of each size.
		size_t whole = sizeof(*chosen);
		while (whole < sizeof(*chosen) + size)
			whole *= 2;
		if (!(chosen = allocate(whole)))
			return NULL;
		chosen->capacity = whole - sizeof(*chosen);
		chosen->next = *list;
		*list = chosen;
	}
	chosen->depth = depth;
	return chosen;
}

bool calls_take_loop(struct thread_row *row, const struct action *action, uint64_t sp)
{
	struct call **list = calls_at(row, sp, false);
	for (struct call *call = list ? *list : NULL; call; call = call->next) {
		if (call->state == CALL_LOOPS && call->site == action->site &&
		    call->session == action->session) {
			call->state = CALL_FREE;
			return call->run == load_relaxed(&action->session->run);
		}
	}
	return false;
}

bool site_has_exit(const struct table_site *site, const struct action *action)
{
	const struct table_use *uses = table_at(action->session->table, site->uses.at);
	size_t low = 0;
	for (size_t high = site->uses.count; low < high;) {
		size_t middle = low + (high - low) / 2;
		if (uses[middle].window < action->use.window)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < site->uses.count && uses[low].window == action->use.window; low++)
		if (uses[low].point == action->use.point && uses[low].role == action->use.role)
			return true;
	return false;
}
