/*
 * Applies rules to the events of a trace, with the result that they would have had while recording.
 * A filter on a pair's exit may name the entry's fields, so entries are kept until their exits
 * come.
 */
#pragma once

#include "ctf/read/reader.h"
#include "rule/rule.h"

struct trace_filter;

/*
 * Borrows `rules` and `reader`. With `merges_entries`, every exit that passes also gets its entry's
 * fields, even if no filter needs them.
 */
struct trace_filter *trace_filter_create(const struct rules *rules, const struct reader *reader,
					 bool merges_entries);
/*
 * Returns whether, for some event type, the rules' filters together were too long to be compiled
 * into one program.
 */
bool trace_filter_has_failed(const struct trace_filter *filter);
/*
 * Returns the set of contexts that the filters name but no event so far has had, with a
 * CONTEXT_BIT() for each.
 */
uint64_t trace_filter_missed_contexts(const struct trace_filter *filter);
void trace_filter_destroy(struct trace_filter *filter);
/* Notes a loss, so that a system call's exit is not matched with an entry from before the loss. */
void trace_filter_take_loss(struct trace_filter *filter, const struct event *loss);
/*
 * Returns `event` if the rules select it, and otherwise NULL. For an exit that a filter judged
 * together with its entry, it returns a merged event with the fields of both, which is valid until
 * the next call. Pass every event, in order.
 */
const struct event *trace_filter_apply(struct trace_filter *filter, const struct event *event);
