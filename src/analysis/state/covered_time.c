#include "analysis/state/covered_time.h"

#include <stdlib.h>
#include <sys/param.h>

/*
 * Beyond this many intervals, the two oldest are joined, so that memory does not grow with a trace.
 */
enum { INTERVALS_MAX = 1024 };

uint64_t covered_time_add(struct covered_time *covered, int64_t begin, int64_t end)
{
	struct pauses *all = &covered->intervals;
	size_t after = all->count;
	while (after && all->items[after - 1].begin > end)
		after--;

	uint64_t fresh = (uint64_t)end - begin;
	struct pause joined = { begin, end };
	size_t first = after;
	for (; first && all->items[first - 1].end >= begin; first--) {
		struct pause met = all->items[first - 1];
		fresh -= (uint64_t)MIN(met.end, end) - MAX(met.begin, begin);
		joined = (struct pause){ MIN(joined.begin, met.begin), MAX(joined.end, met.end) };
	}

	size_t later = all->count - after;
	if (first == after)
		*array_push(all->items, all->count) = joined;
	memmove(all->items + first + 1, all->items + after, later * sizeof(joined));
	all->items[first] = joined;
	all->count = first + 1 + later;
	if (all->count > INTERVALS_MAX) {
		all->items[1].begin = all->items[0].begin;
		memmove(all->items, all->items + 1, --all->count * sizeof(joined));
	}
	return fresh;
}

void covered_time_free(void *covered)
{
	pauses_destroy(&((struct covered_time *)covered)->intervals);
	free(covered);
}
