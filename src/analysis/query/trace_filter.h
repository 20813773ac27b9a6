/* Applies rules to a trace's events, with the meaning that they would have had while recording. */
#pragma once

#include "ctf/read/reader.h"
#include "rule/rule.h"

struct trace_filter;

/* Both are borrowed. With merges, any exit has its entry's fields too. */
struct trace_filter *trace_filter_create(const struct rules *rules, const struct reader *reader,
					 bool merges_entries);
/* Whether the filters of some event were too long to bind, all rules together. */
bool trace_filter_has_failed(const struct trace_filter *filter);
/* The contexts that filters name, and no event so far has had. */
uint64_t trace_filter_missed_contexts(const struct trace_filter *filter);
void trace_filter_destroy(struct trace_filter *filter);
void trace_filter_take_loss(struct trace_filter *filter, const struct event *loss);
/*
 * Takes every event, in order. Gives it back, or NULL, or for a filter on a span's exit an exit
 * that has the entry's fields too. That holds until the next call.
 */
const struct event *trace_filter_pass(struct trace_filter *filter, const struct event *event);
