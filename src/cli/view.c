#include "analysis/calls.h"
#include "analysis/print.h"
#include "cli/commands.h"
#include "cli/reading.h"
#include "cli/terminal.h"

static const struct option view_options[] = {
	{ 0, "json", NULL, "print a JSON object on each line", option_flag, 0 },
	{ 0 },
};

static struct error *print_events(const struct reading_request *request, bool json)
{
	struct results results;
	struct error *err = reading_open_results(request, &results);
	if (err)
		return err;
	scoped(query_destroy) struct query query;
	query_init(&query, &request->query, request->reader);
	struct map unreturned;
	calls_find_unreturned(request->reader, &unreturned);
	struct printer printer = { request->reader, &unreturned, json, wants_colour(results.fd),
				   .stacks = { request->reader,
					       .keeps_mangling = request->keeps_mangling } };
	for (const struct event *event; results_flow(&results) && (event = query_next(&query));)
		print_event(&printer, &results.text, event, NULL);
	stack_reader_destroy(&printer.stacks);
	map_destroy(&unreturned, NULL);
	err = results_close(&results);
	error_keep(&err, reading_review(request, &query));
	return err;
}

int view_run(char **args)
{
	struct reading_request request = READING_REQUEST_INIT;
	bool json = false;
	const struct option_group groups[] = {
		{ "Rules", rule_options, &request.query.rules },
		{ "Traces", reading_options, &request },
		{ "Output", view_options, &json },
		{ 0 },
	};
	const struct usage usage = {
		"view",
		"[OPTION]... [TRACE]...",
		"Prints the events and losses of traces in time order. With no TRACE it reads the\n"
		"newest one in this folder.",
		groups,
		false,
	};
	struct error *err = options_parse(&usage, args);
	rules_finish(&request.query.rules, NULL);
	if (!err)
		err = reading_open(&request, args);
	return reading_end(&request, err ? err : print_events(&request, json));
}
