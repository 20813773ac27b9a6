/* A trace as Perfetto's protobuf. Slices are written as they end, and Perfetto sorts them. */
#pragma once

#include "analysis/common/type_info.h"
#include "analysis/query/query.h"

struct perfetto;

/* It reads the trace once, to know the threads. All is borrowed. Destroy it after a failure too. */
struct error *perfetto_create(struct query *query, const struct chosen_pairs *chosen,
			      bool keeps_mangling, struct perfetto **ret);
void perfetto_destroy(struct perfetto *perfetto);

void perfetto_begin(struct perfetto *perfetto, struct text *out);
/* Takes each event of query_next_any(). */
void perfetto_take(struct perfetto *perfetto, const struct event *event, bool is_wanted);
void perfetto_end(struct perfetto *perfetto);
