/*
 * Puts losses and pauses into the call trees. A trace does not say whose events are missing, so
 * each gap goes into the tree of every thread of its recording that was active at the time. A loss
 * that fits no thread goes into a last tree of its own, so that every loss is shown.
 */
#pragma once

#include "analysis/format/tree_gather.h"

/* Notes a loss, or the gap before an event, which is the trace's event number `order`. */
void tree_gaps_note(struct call_tree *tree, const struct event *event, int64_t order);
/* Adds the nodes of all the gaps. Call it once, after the last event. */
void tree_gaps_add_nodes(struct call_tree *tree);
