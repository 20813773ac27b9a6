/*
 * Gives kernel events the ids and names of their threads where the trace lacks them, as LTTng's
 * traces do by default. An event belongs to the task that its CPU last switched to. After a loss or
 * a pause, it has no thread until the next switch.
 */
#pragma once

#include "analysis/common/type_info.h"

struct attribution;

/* Returns NULL if no trace needs it. The names go to the reader, for reader_thread(). */
struct attribution *attribution_create(struct reader *reader);
/* Takes NULL too. */
void attribution_destroy(struct attribution *attribution);

/* Reads the traces through, since they may tell a thread's process only after its first events. */
void attribution_look_ahead(struct attribution *attribution);

/* Takes every event and loss, in order. Returns it, or a copy that holds until the next call. */
const struct event *attribution_apply(struct attribution *attribution, const struct event *event);
