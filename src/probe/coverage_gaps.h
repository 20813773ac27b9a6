/* Collects the ways in which a selector's probes fall short of it, for one warning about each. */
#pragma once

#include "base/string_map.h"
#include "base/strings.h"

enum gap_kind {
	GAP_NO_DEBUG_INFO,
	GAP_KERNEL_INLINING,
	GAP_SPLIT,
	GAP_INLINED_RETURN,
	GAP_ONE_PLACE,
	GAP_TOO_MANY_COPIES,
	GAP_INEXACT_COPIES,
	GAP_CLONE_ARGUMENTS,
	GAP_KINDS
};

/* All zeros is empty. */
struct probe_gaps {
	struct strings functions[GAP_KINDS];
	struct string_map known;
};

void probe_gaps_add(struct probe_gaps *gaps, enum gap_kind kind, const char *function);

/* Whether calls that a selector asks for are known to go unseen, and not merely may. */
bool probe_gaps_miss_calls(const struct probe_gaps *gaps);
/* Adds a warning for each kind of gap, and empties the gaps. */
void probe_gaps_flush(struct probe_gaps *gaps, struct strings *warnings);
