/* What the formats of `weft export` share. */
#pragma once

#include "cli/common/read_traces.h"

#define OFF_CPU "off-cpu"

struct export_request {
	struct read_request reading;
	const char *format;
	const char *weight;
	struct formulas weights;
};

typedef struct error *export_function(const struct export_request *request, struct query *query);

export_function export_folded, export_flamegraph, export_perfetto, export_csv;
