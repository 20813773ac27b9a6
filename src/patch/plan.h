/*
 * The plan for patching one file: the windows to move, and the point in their trampolines that
 * stands for each function's entry, each of its exits, and each marker. A plan covers the whole
 * file, whichever functions are to be probed, so that two recorders choose the same windows and can
 * share them. It has no pointers, so that it can be cached.
 */
#pragma once

#include "base/units.h"
#include "patch/code_map.h"
#include "runtime/shm/code_window.h"

/* What passing a point means. */
enum point_kind {
	POINT_AT,     /* the instruction at the point's address is about to run */
	POINT_RETURN, /* the same, for a return instruction */
	POINT_LEAVE,  /* a jump to unknown code is taken */
	POINT_LOOP,   /* a jump back to the start of the function is taken */
	/* This is no point: control passes from here to the fragment at the address `window`. */
	POINT_LINK,
	/* A system call that the agent must know of is about to be made. */
	POINT_BEFORE_SYSCALL,
	POINT_AFTER_SPAWN, /* clone or vfork has returned */
	POINT_AFTER_EXEC,  /* an exec has failed */
};

/*
 * A place that no window can hold has a point on each of the ways that lead to it, so several
 * points can have the same address and kind.
 */
struct planned_point {
	uint32_t address;
	uint32_t window; /* the start of its window, or 0 if the place cannot be patched */
	uint16_t number; /* the point's number within the window */
	uint16_t kind;
};

/* Each array is sorted by address. A zeroed plan is empty. */
struct patch_plan {
	struct fragment *fragments;
	size_t fragment_count;
	struct planned_point *points;
	size_t point_count;
	struct code_window *windows;
	size_t window_count;
};

/*
 * Plans `object`. `extras` are further addresses that need a POINT_AT, such as those of inlined
 * copies. Returns NULL, or the reason why nothing in the file can be patched, for the user.
 */
const char *patch_plan_init(struct patch_plan *plan, const struct elf_object *object,
			    const struct number_list *extras);
void patch_plan_destroy(struct patch_plan *plan);

/* Returns the window that begins at `start`, which must be the `window` of a point or a `host`. */
static inline const struct code_window *patch_plan_window(const struct patch_plan *plan,
							  uint32_t start)
{
	return &plan->windows[search_by_address(plan->windows, plan->window_count,
						sizeof(*plan->windows), start)];
}
