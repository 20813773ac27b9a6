/*
 * Exports a trace in Perfetto's protobuf format. Pairs become slices, and other events instants.
 * Context switches, wake-ups and samples take Perfetto's own forms. A slice is written when it
 * ends, so the output is not in time order; Perfetto sorts it.
 */
#pragma once

#include "analysis/common/type_info.h"
#include "analysis/query/query.h"

struct perfetto;

/*
 * Prepares an export, and reads the traces once to learn their threads. It borrows the query and
 * the custom pairs. The caller destroys `*ret` even after a failure.
 */
struct error *perfetto_create(struct query *query, const struct custom_pairs *custom_pairs,
			      bool keeps_mangling, struct perfetto **ret);
void perfetto_destroy(struct perfetto *perfetto);

/*
 * Appends the first packets to `out`, where the functions below append all later packets too. The
 * caller may write and empty `out` between calls.
 */
void perfetto_begin(struct perfetto *perfetto, struct text *out);
/*
 * Exports one event. Pass every event and loss that query_next_any() returns. `is_wanted` says
 * whether the query selected the event.
 */
void perfetto_take(struct perfetto *perfetto, const struct event *event, bool is_wanted);
/* Appends what is known only after the last event: unfinished pairs, final states and pauses. */
void perfetto_end(struct perfetto *perfetto);
