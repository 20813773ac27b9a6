/*
 * Puts losses and pauses into the call trees. A trace does not say whose events are missing, so
 * each gap goes into the tree of every thread of its recording that was active at the time. A loss
 * that fits no thread goes into a last tree of its own, so that every loss is shown.
 */
#pragma once

#include "analysis/format/tree_gather.h"

/*
 * Notes a place where events are missing. `event` is either a loss, or the first event after a gap
 * such as a pause. `order` is its position among the trace's events.
 */
void tree_gaps_note(struct call_tree *tree, const struct event *event, int64_t order);
/* Adds the nodes of all the gaps. Call it once, after the last event. */
void tree_gaps_add_nodes(struct call_tree *tree);
