#include <stdlib.h>

#include "analysis/calls.h"
#include "analysis/print.h"
#include "analysis/query.h"
#include "cli/advice.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/results.h"
#include "cli/terminal.h"
#include "event/context.h"
#include "expr/review.h"

enum { DAMAGE_WARNINGS_MAX = 20 };

struct request {
	struct query_options query;
	const char *trace;
	const char *output;
	bool json;
	bool keeps_mangling;
	unsigned damage_count;
};

static struct error *set_moment(void *moment, const char *value)
{
	return moment_parse(value, moment);
}

#define AT(member) offsetof(struct request, member)

static const struct option view_options[] = {
	{ 'p', "pid", "PID[,PID]", "only the events of these processes", option_pids,
	  AT(query.pids) },
	{ 0, "begin", "TIME", "from an offset (1.5s), a time of day or a time_ns", set_moment,
	  AT(query.begin) },
	{ 0, "end", "TIME", "up to and including this", set_moment, AT(query.end) },
	{ 't', "trace-path", "DIR", "another way to give TRACE", option_text, AT(trace) },
	{ 'o', "output", "FILE", "write to this file", option_text, AT(output) },
	{ 0, "no-demangle", NULL, "show functions' names as the linker has them", option_flag,
	  AT(keeps_mangling) },
	{ 0, "json", NULL, "print a JSON object on each line", option_flag, AT(json) },
	{ 0 },
};

static void note_damage(void *argument, struct error *damage)
{
	struct request *request = argument;
	if (++request->damage_count <= DAMAGE_WARNINGS_MAX)
		warn(damage);
	else
		error_destroy(damage);
}

static struct error *add_traces(struct reader *reader, const char *named, char **operands)
{
	struct error *err = named ? reader_add(reader, named) : NULL;
	for (char **folder = operands; *folder && !err; folder++)
		err = reader_add(reader, *folder);
	if (named || *operands)
		return err;
	scoped_free char *newest = reader_find_newest();
	if (!newest)
		return error_new("there is no trace in this folder; name one, or make one with "
				 "'weft record'");
	say("reading %s", newest);
	return reader_add(reader, newest);
}

static struct error *print_events(struct request *request, struct reader *reader)
{
	if (request->output && reader_has_folder_of(reader, request->output))
		return error_usage("writing '%s' would spoil the trace", request->output);
	struct results results;
	struct error *err = results_open(&results, request->output);
	if (err)
		return err;
	scoped(query_destroy) struct query query;
	query_init(&query, &request->query, reader);
	struct map unreturned;
	calls_find_unreturned(reader, &unreturned);
	struct printer printer = { reader, &unreturned, request->json, wants_colour(results.fd),
				   .keeps_mangling = request->keeps_mangling };
	for (const struct event *event; results_flow(&results) && (event = query_next(&query));)
		print_event(&printer, &results.text, event);
	map_destroy(&unreturned, NULL);
	err = results_close(&results);
	uint64_t missed = sifter_missed_contexts(query.sifter);
	if (sifter_has_failed(query.sifter))
		error_keep(&err, error_usage("the rules' filters are too long together; events are "
					     "missing"));
	else if (missed && query.seen)
		warn(error_new("the trace does not have $ctx.%s; record it with -t",
			       context_table[contexts_take(&missed)].name));
	else if (!query.seen && !request->damage_count)
		say("the trace has no events");
	else if (!query.passed && query.seen)
		say("no event in the trace passes these options");
	return err;
}

static struct error *view(struct request *request, char **operands)
{
	struct reader *reader = reader_create(note_damage, request);
	struct error *err = add_traces(reader, request->trace, operands);
	if (!err) {
		size_t count;
		const struct event_type *const *types = reader_types(reader, &count);
		advise_on_patterns(&request->query.rules, types, count);
		advise_on_kernel_patterns(&request->query.rules, types, count);
		advise_on_exclusions(&request->query.rules, types, count);
		if (reader_is_unfinished(reader))
			warn(error_new("the recorder is still running or was killed, so the last "
				       "events and losses may be missing"));
		err = rules_check_filters(&request->query.rules, types, count, true);
	}
	if (!err)
		err = print_events(request, reader);
	reader_destroy(reader);
	if (!err && request->damage_count)
		err = error_new("the trace is damaged in %u place%s; what was intact has been "
				"shown",
				request->damage_count, plural(request->damage_count));
	return err;
}

int view_run(char **args)
{
	struct request request = { .query.rules = RULES_INIT };
	const struct option_group groups[] = {
		{ "Rules", rule_options, &request.query.rules },
		{ "Options", view_options, &request },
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
		err = view(&request, args);
	rules_destroy(&request.query.rules);
	free(request.query.pids.items);
	return err ? fail(err) : EXIT_SUCCESS;
}
