/* `weft export`, which opens traces and hands their events to one of the exporters. */
#include "cli/export.h"

#include <stdlib.h>

#include "base/nearest_name.h"
#include "cli/commands.h"

#define EXPORTER_ROW(name, options) { #name, export_##name, options },

static const struct exporter {
	const char *name;
	export_function *run;
	unsigned options;
} exporters[] = { EXPORTERS(EXPORTER_ROW) };

static const struct option export_options[] = {
	{ 0, "to", "FORMAT", option_text, .offset = offsetof(struct export_request, format) },
	{ 0, "weight", "EXPR", option_text, .offset = offsetof(struct export_request, weight) },
	{ 0 },
};

/* Returns a usage error: `message`, and then the exporters that take all of `options`. */
static struct error *list_exporters(const char *message, unsigned options)
{
	scoped_text struct text names = { 0 };
	for (size_t i = 0; i < COUNT_OF(exporters); i++)
		if ((exporters[i].options & options) == options)
			text_printf(&names, "%s%s", names.length ? "|" : "", exporters[i].name);
	return error_usage("%s --to %s", message, text_string(&names));
}

static struct error *find_exporter(const char *name, const struct exporter **ret)
{
	if (!name)
		return list_exporters("give", 0);
	struct nearest_name nearest = { .typed = name };
	for (*ret = exporters; *ret < exporters + COUNT_OF(exporters); ++*ret) {
		if (strcmp(name, (*ret)->name) == 0)
			return NULL;
		nearest_consider(&nearest, (*ret)->name);
	}
	return nearest_advise(&nearest, error_usage("cannot export to '%s'", name),
			      "'weft export --help' lists the formats");
}

static struct error *parse_weight(struct export_request *request)
{
	if (!request->weight || strcmp(request->weight, OFF_CPU) == 0)
		return NULL;
	struct error *err = formulas_add(&request->weights, request->weight);
	if (err)
		return error_context(err, "--weight");
	// A filter at the exit makes each pair one event, with the fields of both its entry and its
	// exit.
	struct expr expr = filter_expr(&request->weights.items->parsed);
	struct rules *rules = &request->input.query.rules;
	for (size_t i = 0; expr_needs_exit(&expr) && i < rules->count && !err; i++)
		err = filter_add(&rules->items[i].filter, "duration >= 0");
	return err;
}

static struct error *export(struct export_request *request, const struct exporter *exporter,
			    char **operands)
{
	if (request->weight && !(exporter->options & TAKES_WEIGHT))
		return list_exporters("--weight is for", TAKES_WEIGHT);
	if (request->input.custom_pairs.count && !(exporter->options & TAKES_PAIRS))
		return list_exporters("--pair is for", TAKES_PAIRS);
	struct error *err = parse_weight(request);
	if (err || (err = trace_input_open(&request->input, operands)))
		return err;
	scoped(query_destroy) struct query query;
	query_init(&query, &request->input.query, request->input.reader);
	return exporter->run(request, &query);
}

int export_run(char **args)
{
	struct export_request request = { .input = TRACE_INPUT_INIT };
	const struct option_group groups[] = {
		{ export_options, &request },
		{ pair_options, &request.input.custom_pairs },
		{ rule_options, &request.input.query.rules },
		{ trace_input_options, &request.input },
		{ 0 },
	};
	const struct exporter *exporter = exporters;
	struct error *err = options_parse(&(struct usage){ "export", groups, false }, args);
	rules_add_default(&request.input.query.rules, NULL);
	if (!err && !(err = find_exporter(request.format, &exporter)))
		err = export(&request, exporter, args);
	formulas_destroy(&request.weights);
	return trace_input_close(&request.input, err);
}
