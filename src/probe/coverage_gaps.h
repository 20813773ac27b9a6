/*
 * Collects the ways in which probes fail to cover the functions that a selector names, such as
 * calls that were inlined. Each kind of gap becomes one warning, which names the functions.
 */
#pragma once

#include "base/string_map.h"
#include "base/strings.h"

enum gap_kind {
	GAP_NO_DEBUG_INFO,   /* the file has no debug information to find inlined calls by */
	GAP_KERNEL_INLINING, /* a small kernel function may have been inlined */
	GAP_SPLIT,	    /* the compiler has inlined the function's beginning into its callers */
	GAP_INLINED_RETURN, /* a return probe cannot see the inlined calls */
	GAP_ONE_PLACE, /* a probe definition covers one address, and not the function's copies */
	GAP_TOO_MANY_COPIES, /* there are more inlined copies than a selector may probe */
	GAP_INEXACT_COPIES,  /* inlined copies are probed, but their calls may be miscounted */
	/*
	 * The arguments cannot be located in a clone, which is a copy of the function that the
	 * compiler has specialised.
	 */
	GAP_CLONE_ARGUMENTS,
	GAP_EXIT_AT_JUMP, /* a call can end in a jump that is not followed */
	GAP_KINDS
};

/* The names of the functions that have each kind of gap. A zeroed struct is empty. */
struct probe_gaps {
	struct strings functions[GAP_KINDS];
	struct string_map known; /* each name and kind that was added, to skip repeats */
};

void probe_gaps_add(struct probe_gaps *gaps, enum gap_kind kind, const char *function);

/* Returns whether some of the gaps are certain to leave calls unseen, and do not merely risk it. */
bool probe_gaps_miss_calls(const struct probe_gaps *gaps);
/* Appends to `warnings` a message for each kind of gap that was found, and empties `gaps`. */
void probe_gaps_flush(struct probe_gaps *gaps, struct strings *warnings);
