#include "patch/plan_query.h"

#include "base/memory.h"

enum { PARTS_MAX = 256 };

static const char *const doubt_reasons[] = {
	[DOUBT_EXITS] = "weft cannot tell whether one of its indirect jumps leaves the function",
	[DOUBT_JUMPS] = "weft cannot tell where all its indirect jumps lead",
	[DOUBT_INSTRUCTION] = "it has an instruction that weft does not know",
};

static const struct planned_point *first_point(const struct patch_plan *plan, uint32_t address)
{
	return plan->points +
	       search_by_address(plan->points, plan->point_count, sizeof(*plan->points), address);
}

/*
 * Appends the points from `start` up to `end` whose kinds are in the set `kinds`. Returns false if
 * one cannot be patched.
 */
static bool add_points(const struct patch_plan *plan, uint32_t start, uint32_t end, unsigned kinds,
		       struct point_list *points)
{
	for (const struct planned_point *point = first_point(plan, start);
	     point < plan->points + plan->point_count && point->address < end; point++) {
		if (!(kinds >> point->kind & 1))
			continue;
		if (!point->window)
			return false;
		*array_push(points->items, points->count) = point;
	}
	return true;
}

/* Adds to `parts` the fragments that `part` links to. Returns false if they are too many. */
static bool add_linked(const struct patch_plan *plan, const struct fragment *part,
		       const struct fragment **parts, size_t *count)
{
	for (const struct planned_point *point = first_point(plan, part->start);
	     point < plan->points + plan->point_count && point->address < part->end; point++) {
		if (point->kind != POINT_LINK)
			continue;
		const struct fragment *next =
			fragments_find(plan->fragments, plan->fragment_count, point->window);
		size_t known = 0;
		while (known < *count && parts[known] != next)
			known++;
		if (known == PARTS_MAX)
			return false;
		if (next && known == *count)
			parts[(*count)++] = next;
	}
	return true;
}

static const char *add_exits(const struct patch_plan *plan, const struct fragment *function,
			     struct point_list *points)
{
	const struct fragment *parts[PARTS_MAX] = { function };
	for (size_t i = 0, count = 1; i < count; i++) {
		if (parts[i]->doubt)
			return i ? "it jumps to code whose exits weft cannot find with certainty" :
				   doubt_reasons[parts[i]->doubt];
		if (!add_points(plan, parts[i]->start, parts[i]->end,
				1U << POINT_RETURN | 1U << POINT_LEAVE, points))
			return "there is no room for a jump at one of its exits";
		if (!add_linked(plan, parts[i], parts, &count))
			return "it can end in too many other functions";
	}
	return NULL;
}

const char *patch_plan_find_probe(const struct patch_plan *plan, uint64_t address,
				  enum probe_need need, struct point_list *points)
{
	const struct fragment *fragment =
		fragments_find(plan->fragments, plan->fragment_count, address);
	if (!fragment || (need != NEEDS_INSTRUCTION && fragment->start != address))
		return "it is in no known function";
	if (fragment->doubt >= DOUBT_JUMPS)
		return doubt_reasons[fragment->doubt];
	size_t before = points->count;
	if (!add_points(plan, address, address + 1, 1U << POINT_AT, points) ||
	    points->count == before)
		return "there is no room for a jump there, in bytes that nothing else jumps to or "
		       "reads";
	if (need != NEEDS_INSTRUCTION &&
	    !add_points(plan, fragment->start, fragment->end, 1U << POINT_LOOP, points))
		return "there is no room for a jump where it loops back to its start";
	return need == NEEDS_RETURNS ? add_exits(plan, fragment, points) : NULL;
}

bool patch_plan_find_syscalls(const struct patch_plan *plan, struct point_list *points)
{
	bool is_whole = true;
	for (const struct planned_point *point = plan->points;
	     point < plan->points + plan->point_count; point++) {
		if (point->kind >= POINT_BEFORE_SYSCALL && point->window)
			*array_push(points->items, points->count) = point;
		is_whole &= point->kind != POINT_BEFORE_SYSCALL || point->window;
	}
	return is_whole;
}
