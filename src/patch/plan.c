#include "patch/plan.h"

#include <stdlib.h>

#include "base/memory.h"
#include "binary/usdt_markers.h"
#include "patch/code_scan.h"
#include "patch/windows.h"

/* The numbers of x86-64's system calls, whatever this code is compiled for. */
enum {
	CALL_CLONE = 56,
	CALL_VFORK = 58,
	CALL_EXECVE = 59,
	CALL_SIGALTSTACK = 131,
	CALL_PRCTL = 157,
	CALL_SECCOMP = 317,
	CALL_EXECVEAT = 322,
	CALL_CLONE3 = 435,
};

/* Where a point lies, as what to add to the number of the point before an instruction. */
enum side { SIDE_BEFORE, SIDE_TAKEN, SIDE_AFTER };

/* A point that has yet to find a window. */
struct request {
	struct planned_point point;
	uint32_t instruction;
	enum side side;
};

struct planner {
	struct patch_plan *plan;
	struct code_map map;
	struct window_set windows;
	struct request *requests;
	size_t request_count;
};

static void add_request(struct planner *planner, uint32_t address, enum point_kind kind,
			uint32_t instruction, enum side side)
{
	*array_push(planner->requests, planner->request_count) =
		(struct request){ { address, .kind = kind }, instruction, side };
}

static void request_instruction(struct planner *planner, uint64_t address, bool is_entry)
{
	if (address > UINT32_MAX)
		return;
	// An endbr64 has to stay, but whatever runs it runs the next instruction too.
	struct x86_instruction first;
	bool skips =
		code_map_decode(&planner->map, address, &first) && first.is_endbr &&
		(is_entry || !(code_marks(&planner->map, address + first.length) & MARK_WAY_IN));
	add_request(planner, address, POINT_AT, address + (skips ? first.length : 0), SIDE_BEFORE);
}

static void request_syscall(struct planner *planner, uint32_t address, uint32_t number)
{
	enum { SYSCALL_SIZE = 2 };
	bool spawns = number == CALL_CLONE || number == CALL_VFORK || number == CALL_CLONE3;
	bool executes = number == CALL_EXECVE || number == CALL_EXECVEAT;
	if (spawns || executes || number == CALL_PRCTL || number == CALL_SECCOMP ||
	    number == CALL_SIGALTSTACK || number == SYSCALL_ANY)
		add_request(planner, address, POINT_BEFORE_SYSCALL, address, SIDE_BEFORE);
	if (spawns || executes)
		add_request(planner, address, spawns ? POINT_AFTER_SPAWN : POINT_AFTER_EXEC,
			    address + SYSCALL_SIZE, SIDE_BEFORE);
}

static void request_transfer(struct planner *planner, const struct transfer *transfer)
{
	struct patch_plan *plan = planner->plan;
	uint32_t address = transfer->address;
	if (transfer->kind == TRANSFER_LINK)
		*array_push(plan->points, plan->point_count) =
			(struct planned_point){ address, transfer->target, 0, POINT_LINK };
	else if (transfer->kind == TRANSFER_LOOP)
		add_request(planner, address, POINT_LOOP, address, SIDE_TAKEN);
	else if (transfer->kind == TRANSFER_RETURN)
		add_request(planner, address, POINT_RETURN, address, SIDE_BEFORE);
	else if (transfer->kind == TRANSFER_LEAVE)
		add_request(planner, address, POINT_LEAVE, address,
			    transfer->target ? SIDE_TAKEN : SIDE_BEFORE);
	else
		request_syscall(planner, address, transfer->target);
}

static int compare_points(const void *a, const void *b)
{
	int order = compare_by_address(a, b);
	return order ? order : memcmp(a, b, sizeof(struct planned_point));
}

static void list_requests(struct planner *planner, const struct number_list *extras)
{
	const struct code_map *map = &planner->map;
	for (size_t i = 0; i < map->fragment_count; i++)
		request_instruction(planner, map->fragments[i].start, true);
	for (size_t i = 0; i < map->transfer_count; i++)
		request_transfer(planner, &map->transfers[i]);
	size_t count;
	scoped_free struct usdt_marker *markers = usdt_markers_read(map->object, &count);
	for (size_t i = 0; i < count; i++)
		request_instruction(planner, markers[i].address, false);
	for (size_t i = 0; i < extras->count; i++)
		request_instruction(planner, extras->items[i], false);
	if (!planner->request_count)
		return;

	qsort(planner->requests, planner->request_count, sizeof(*planner->requests),
	      compare_points);
	size_t kept = 1;
	for (size_t i = 1; i < planner->request_count; i++)
		if (compare_points(&planner->requests[i], &planner->requests[kept - 1]))
			planner->requests[kept++] = planner->requests[i];
	planner->request_count = kept;
}

static bool place(struct planner *planner, const struct request *request, enum window_method method)
{
	struct code_window *window =
		window_set_cover(&planner->windows, request->instruction, method);
	if (!window)
		return false;
	unsigned index = 0;
	while (window_address_of(window, index) != request->instruction)
		index++;
	struct planned_point *point = array_push(planner->plan->points, planner->plan->point_count);
	*point = request->point;
	point->window = window->start;
	point->number = point_before(index) + request->side;
	window->points |= 1U << point->number;
	return true;
}

static bool place_by_any_method(struct planner *planner, struct planned_point point,
				uint32_t instruction, enum side side)
{
	for (int method = 0; method < WINDOW_METHODS; method++)
		if (place(planner, &(struct request){ point, instruction, side }, method))
			return true;
	return false;
}

/* Leaves the instruction where it is, and puts a point on each of the ways that lead to it. */
static bool place_on_ways_in(struct planner *planner, const struct request *request)
{
	const struct code_map *map = &planner->map;
	uint32_t address = request->instruction, previous = instruction_before(map, address);
	if (request->side != SIDE_BEFORE ||
	    (code_marks(map, address) & (MARK_START | MARK_ENTERED | MARK_PINNED)) != MARK_START)
		return false;
	struct x86_instruction before;
	if (!code_map_decode(map, previous, &before) ||
	    (x86_falls_through(&before) && !(code_marks(map, previous) & MARK_PADDING) &&
	     !place_by_any_method(planner, request->point, previous, SIDE_AFTER)))
		return false;
	for (size_t i = search_by_address(map->branches, map->branch_count, sizeof(*map->branches),
					  address);
	     i < map->branch_count && map->branches[i].target == address; i++)
		if (!place_by_any_method(planner, request->point, map->branches[i].source,
					 SIDE_TAKEN))
			return false;
	return true;
}

/* Each method is tried for all requests before the next, which takes room from its neighbours. */
static void place_requests(struct planner *planner)
{
	for (int method = 0; method < WINDOW_METHODS; method++) {
		size_t left = 0;
		for (size_t i = 0; i < planner->request_count; i++)
			if (!place(planner, &planner->requests[i], method))
				planner->requests[left++] = planner->requests[i];
		planner->request_count = left;
	}
	struct patch_plan *plan = planner->plan;
	for (size_t i = 0; i < planner->request_count; i++)
		if (!place_on_ways_in(planner, &planner->requests[i]))
			*array_push(plan->points, plan->point_count) = planner->requests[i].point;
}

const char *patch_plan_init(struct patch_plan *plan, const struct elf_object *object,
			    const struct number_list *extras)
{
	*plan = (struct patch_plan){ 0 };
	struct planner planner = { plan, .windows.map = &planner.map };
	const char *refusal = code_scan(&planner.map, object);
	if (!refusal) {
		list_requests(&planner, extras);
		place_requests(&planner);
		plan->fragments = take_ptr(&planner.map.fragments);
		plan->fragment_count = planner.map.fragment_count;
		plan->windows = planner.windows.items;
		plan->window_count = planner.windows.count;
	}
	if (plan->point_count)
		qsort(plan->points, plan->point_count, sizeof(*plan->points), compare_points);
	if (plan->window_count)
		qsort(plan->windows, plan->window_count, sizeof(*plan->windows),
		      compare_by_address);
	map_destroy(&planner.windows.by_instruction, NULL);
	free(planner.requests);
	code_map_destroy(&planner.map);
	return refusal;
}

void patch_plan_destroy(struct patch_plan *plan)
{
	free(plan->fragments);
	free(plan->points);
	free(plan->windows);
}
