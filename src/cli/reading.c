#include "cli/reading.h"

#include <stdlib.h>

#include "cli/advice.h"
#include "cli/terminal.h"
#include "event/context.h"
#include "expr/review.h"

enum { DAMAGE_WARNINGS_MAX = 20 };

static struct error *set_moment(void *moment, const char *value)
{
	return moment_parse(value, moment);
}

#define AT(member) offsetof(struct reading_request, member)

const struct option reading_options[] = {
	{ 'p', "pid", "PID[,PID]", "only the events of these processes", option_pids,
	  AT(query.pids) },
	{ 0, "begin", "TIME", "from an offset (1.5s), a time of day or a time_ns", set_moment,
	  AT(query.begin) },
	{ 0, "end", "TIME", "up to and including this", set_moment, AT(query.end) },
	{ 't', "trace-path", "DIR", "another way to give TRACE", option_text, AT(trace) },
	{ 'o', "output", "FILE", "write to this file", option_text, AT(output) },
	{ 0, "no-demangle", NULL, "show functions' names as the linker has them", option_flag,
	  AT(keeps_mangling) },
	{ 0 },
};

static void note_damage(void *argument, struct error *damage)
{
	struct reading_request *request = argument;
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

struct error *reading_open(struct reading_request *request, char **operands)
{
	request->reader = reader_create(note_damage, request);
	struct error *err = add_traces(request->reader, request->trace, operands);
	if (err)
		return err;
	size_t count;
	const struct event_type *const *types = reader_types(request->reader, &count);
	advise_on_patterns(&request->query.rules, types, count);
	advise_on_kernel_patterns(&request->query.rules, types, count);
	advise_on_exclusions(&request->query.rules, types, count);
	if (reader_is_unfinished(request->reader))
		warn(error_new("the recorder is still running or was killed, so the last events "
			       "and losses may be missing"));
	return rules_check_filters(&request->query.rules, types, count, true);
}

struct error *reading_open_results(const struct reading_request *request, struct results *ret)
{
	if (request->output && reader_has_folder_of(request->reader, request->output))
		return error_usage("writing '%s' would spoil the trace", request->output);
	return results_open(ret, request->output);
}

struct error *reading_review(const struct reading_request *request, const struct query *query)
{
	uint64_t missed = sifter_missed_contexts(query->sifter);
	if (sifter_has_failed(query->sifter))
		return error_usage("the rules' filters are too long together; events are missing");
	if (missed && query->seen)
		warn(error_new("the trace does not have $ctx.%s; record it with -t",
			       context_table[contexts_take(&missed)].name));
	else if (!query->seen && !request->damage_count)
		say("the trace has no events");
	else if (!query->passed && query->seen)
		say("no event in the trace passes these options");
	return NULL;
}

int reading_end(struct reading_request *request, struct error *err)
{
	if (request->reader)
		reader_destroy(request->reader);
	rules_destroy(&request->query.rules);
	free(request->query.pids.items);
	if (!err && request->damage_count)
		err = error_new("the trace is damaged in %u place%s; what was intact has been "
				"shown",
				request->damage_count, plural(request->damage_count));
	return err ? fail(err) : EXIT_SUCCESS;
}
