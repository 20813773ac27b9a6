#include <stdlib.h>

#include "analysis/flamegraph.h"
#include "base/nearest.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "cli/terminal.h"

#define OFF_CPU "off-cpu"

struct request {
	struct reading_request reading;
	const char *format;
	const char *weight;
	struct formulas weights;
};

static void write_folded(struct text *out, const struct profile *profile,
			 const struct request *request UNUSED)
{
	profile_fold(out, profile);
}

static void write_flamegraph(struct text *out, const struct profile *profile,
			     const struct request *request)
{
	scoped_free char *title = xasprintf("Stacks by %s%s",
					    request->weights.count ? request->weight :
					    request->weight	   ? "time off CPU" :
								     "count",
					    profile->lost ? " (some events were lost)" : "");
	flamegraph_draw(out, profile, title,
			request->weights.count ? request->weight :
			request->weight	       ? "ns" :
						 "stacks");
}

static const struct exporter {
	const char *name;
	void (*write)(struct text *out, const struct profile *profile,
		      const struct request *request);
} exporters[] = {
	{ "folded", write_folded },
	{ "flamegraph", write_flamegraph },
};

static const struct option export_options[] = {
	{ 0, "to", "folded|flamegraph", "a line for each stack, or an SVG picture of them",
	  option_text, offsetof(struct request, format) },
	{ 0, "weight", "EXPR", "weigh stacks by this, or by " OFF_CPU " time, not by count",
	  option_text, offsetof(struct request, weight) },
	{ 0 },
};

static struct error *find_exporter(const char *name, const struct exporter **ret)
{
	if (!name)
		return error_usage("give --to folded or --to flamegraph");
	struct nearest nearest = { .typed = name };
	for (*ret = exporters; *ret < exporters + COUNT_OF(exporters); ++*ret) {
		if (strcmp(name, (*ret)->name) == 0)
			return NULL;
		nearest_offer(&nearest, (*ret)->name);
	}
	return nearest_advise(&nearest, error_usage("weft cannot export to '%s'", name),
			      "'weft export --help' lists the formats");
}

static struct error *parse_weight(struct request *request)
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

static struct error *export(const struct request *request, const struct exporter *exporter)
{
	const struct reading_request *reading = &request->reading;
	size_t count;
	const struct event_type *const *types = reader_types(reading->reader, &count);
	struct weighing weighing = { request->weight && !request->weights.count,
				     request->weights.items, reading->keeps_mangling };
	struct error *err = weighing.formula ? formula_check(weighing.formula, "--weight",
							     NEEDS_NUMBER, types, count, true) :
					       NULL;
	if (err)
		return err;

	scoped(query_destroy) struct query query;
	query_init(&query, &reading->query, reading->reader);
	scoped(profile_destroy) struct profile profile;
	profile_gather(&profile, &query, &weighing);
	if ((err = reading_review(reading, &query)))
		return err;
	if (!profile.stacks)
		return error_new("there are no stacks to export; record with %s--stack",
				 weighing.is_off_cpu ? "-e kernel:sched_switch " : "");
	if (profile.lost)
		warn(error_new("%s events were lost, so the weights are too low",
			       count_format(profile.lost).text));
	if (profile.unweighed && !weighing.is_off_cpu)
		warn(error_new("%s of %s stacks are left out, since '%s' is unavailable or "
			       "negative there",
			       count_format(profile.unweighed).text,
			       count_format(profile.stacks).text, request->weight));

	struct results results;
	if ((err = reading_open_results(reading, &results)))
		return err;
	exporter->write(&results.text, &profile, request);
	return results_close(&results);
}

int export_run(char **args)
{
	struct request request = { .reading = READING_REQUEST_INIT };
	const struct option_group groups[] = {
		{ "Output", export_options, &request },
		{ "Rules", rule_options, &request.reading.query.rules },
		{ "Traces", reading_options, &request.reading },
		{ 0 },
	};
	const struct usage usage = {
		"export",
		"--to FORMAT [OPTION]... [TRACE]...",
		"Converts the stacks of traces. With no TRACE it reads the newest one in this "
		"folder.",
		groups,
		false,
	};
	const struct exporter *exporter = exporters;
	struct error *err = options_parse(&usage, args);
	rules_finish(&request.reading.query.rules, NULL);
	if (!err && !(err = find_exporter(request.format, &exporter)) &&
	    !(err = parse_weight(&request)) && !(err = reading_open(&request.reading, args)))
		err = export(&request, exporter);
	formulas_destroy(&request.weights);
	return reading_end(&request.reading, err);
}
