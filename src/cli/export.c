#include "cli/export.h"

#include <stdlib.h>

#include "base/nearest_name.h"
#include "cli/commands.h"

#define FORMATS "perfetto|csv|folded|flamegraph"

static const struct exporter {
	const char *name;
	export_function *run;
	bool takes_weight;
	bool takes_pairs;
} exporters[] = {
	{ "perfetto", export_perfetto, .takes_pairs = true },
	{ "csv", .run = export_csv },
	{ "folded", export_folded, .takes_weight = true },
	{ "flamegraph", export_flamegraph, .takes_weight = true },
};

static const struct option export_options[] = {
	{ 0, "to", "FORMAT", option_text, .offset = offsetof(struct export_request, format) },
	{ 0, "weight", "EXPR", option_text, .offset = offsetof(struct export_request, weight) },
	{ 0 },
};

static struct error *find_exporter(const char *name, const struct exporter **ret)
{
	if (!name)
		return error_usage("give --to " FORMATS);
	struct nearest_name nearest = { .typed = name };
	for (*ret = exporters; *ret < exporters + COUNT_OF(exporters); ++*ret) {
		if (strcmp(name, (*ret)->name) == 0)
			return NULL;
		nearest_consider(&nearest, (*ret)->name);
	}
	return nearest_advise(&nearest, error_usage("weft cannot export to '%s'", name),
			      "'weft export --help' lists the formats");
}

static struct error *parse_weight(struct export_request *request)
{
	if (!request->weight || strcmp(request->weight, OFF_CPU) == 0)
		return NULL;
	struct error *err = formulas_add(&request->weights, request->weight);
	if (err)
		return error_context(err, "--weight");
	// A filter at the exit makes each pair one event, with the fields of both halves.
	struct expr expr = filter_expr(&request->weights.items->parsed);
	struct rules *rules = &request->reading.query.rules;
	for (size_t i = 0; expr_needs_exit(&expr) && i < rules->count && !err; i++)
		err = filter_add(&rules->items[i].filter, "duration >= 0");
	return err;
}

static struct error *export(struct export_request *request, const struct exporter *exporter,
			    char **operands)
{
	if (request->weight && !exporter->takes_weight)
		return error_usage("--weight is for --to folded and --to flamegraph");
	if (request->reading.custom_pairs.count && !exporter->takes_pairs)
		return error_usage("--pair is for --to perfetto");
	struct error *err = parse_weight(request);
	if (err || (err = reading_open(&request->reading, operands)))
		return err;
	scoped(query_destroy) struct query query;
	query_init(&query, &request->reading.query, request->reading.reader);
	return exporter->run(request, &query);
}

int export_run(char **args)
{
	struct export_request request = { .reading = READ_REQUEST_INIT };
	const struct option_group groups[] = {
		{ export_options, &request },
		{ pair_options, &request.reading.custom_pairs },
		{ rule_options, &request.reading.query.rules },
		{ reading_options, &request.reading },
		{ 0 },
	};
	const struct exporter *exporter = exporters;
	struct error *err = options_parse(&(struct usage){ "export", groups, false }, args);
	rules_add_default(&request.reading.query.rules, NULL);
	if (!err && !(err = find_exporter(request.format, &exporter)))
		err = export(&request, exporter, args);
	formulas_destroy(&request.weights);
	return reading_end(&request.reading, err);
}
