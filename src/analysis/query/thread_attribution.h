/*
 * Gives kernel events the ids and names of their threads where the trace lacks them, as LTTng's
 * traces do by default. An event belongs to the task that its CPU last switched to. After a loss or
 * a pause, a CPU's events have no thread until its next context switch.
 */
#pragma once

#include "analysis/common/type_info.h"

struct attribution;

/*
 * Prepares to supply thread ids for the events of `reader`. Returns NULL if no trace has kernel
 * events that may lack them. Thread names that are found later are added to `reader`, where
 * reader_thread_name() finds them.
 */
struct attribution *attribution_create(struct reader *reader);
/* Does nothing if `attribution` is NULL. */
void attribution_destroy(struct attribution *attribution);

/*
 * Reads the traces an extra time to learn each thread's process, which a trace may show only after
 * the thread's first events. Call it before attribution_apply().
 */
void attribution_look_ahead(struct attribution *attribution);

/*
 * Returns a copy of `event` that has its thread's ids, or `event` itself if there is nothing to
 * add. The copy is valid until the next call. Pass every event and loss, in order.
 */
const struct event *attribution_apply(struct attribution *attribution, const struct event *event);
