/*
 * The exporters, which are the formats of `weft export --to NAME`. To add one, define export_NAME()
 * in a new file, add a row to EXPORTERS, and describe it under "Formats" in man/weft-export.1.md.
 */
#pragma once

#include "cli/common/trace_input.h"

/* The options of `weft export` that only some exporters take: --weight, and --pair with --key. */
enum { TAKES_WEIGHT = 1, TAKES_PAIRS = 2 };

/* Each row has an exporter's name, and the options that it takes. */
#define EXPORTERS(ROW)             \
	ROW(perfetto, TAKES_PAIRS) \
	ROW(csv, 0)                \
	ROW(folded, TAKES_WEIGHT)  \
	ROW(flamegraph, TAKES_WEIGHT)

/* The value of --weight that weighs each stack by how long its thread was off the CPU. */
#define OFF_CPU "off-cpu"

/* The command line of `weft export`, with its traces already open. */
struct export_request {
	struct trace_input input;
	const char *format;
	const char *weight;	 /* the text of --weight, or NULL */
	struct formulas weights; /* `weight` as one parsed formula, unless it is NULL or OFF_CPU */
};

/* An exporter reads the selected events from `query`, and writes them to the request's output. */
typedef struct error *export_function(const struct export_request *request, struct query *query);

#define DECLARE_EXPORTER(name, options) export_function export_##name;
EXPORTERS(DECLARE_EXPORTER)
