#include "cli/common/trace_input.h"

#include <stdlib.h>
#include <unistd.h>

#include "analysis/query/printed_names.h"
#include "cli/common/rule_advice.h"
#include "cli/common/terminal.h"
#include "control/client/client.h"
#include "control/client/current_session.h"
#include "runtime/event/context.h"

#define PROGRESS_PERIOD (250 * NS_PER_MS)

enum { DAMAGE_WARNINGS_MAX = 20 };

static struct error *set_time_bound(void *time_bound, const char *value)
{
	return time_bound_parse(value, time_bound);
}

#define AT(member) .offset = offsetof(struct trace_input, member)

const struct option trace_input_options[] = {
	{ 'p', "pid", "PID[,PID]", option_pids, AT(query.pids) },
	{ 0, "begin", "TIME", set_time_bound, AT(query.begin) },
	{ 0, "end", "TIME", set_time_bound, AT(query.end) },
	{ 't', "trace-path", "DIR", option_text, AT(trace) },
	{ 'o', "output", "FILE", option_text, AT(output) },
	{ 0, "no-demangle", NULL, option_flag, AT(keeps_mangling) },
	{ 0 },
};

static void show_progress(void *argument, double share)
{
	struct trace_input *input = argument;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	if (now < input->progress_due)
		return;
	input->progress_due = now + PROGRESS_PERIOD;
	progress_show_here("weft: reading, %.0f%%", 100 * share);
}

static void note_damage(void *argument, struct error *damage)
{
	struct trace_input *input = argument;
	if (++input->damage_count <= DAMAGE_WARNINGS_MAX)
		warn(damage);
	else
		error_destroy(damage);
}

/*
 * Finds the directory that a session writes to, which the caller frees. `*ret` is NULL if there is
 * no such session, or if it has written nothing.
 */
static struct error *find_session_trace(const char *session, char **ret)
{
	scoped(control_reply_destroy) struct control_reply reply;
	struct error *err = client_describe_session(session, &reply);
	const struct session_config *config = &reply.session.config;
	const char *path = err ? NULL : config->path ? config->path : config->snapshots.path;
	*ret = path && access(path, F_OK) == 0 ? xstrdup(path) : NULL;
	if (error_has_code(err, CONTROL_OTHER_VERSION))
		return err;
	error_destroy(err);
	return NULL;
}

struct error *trace_input_find(const struct trace_input *input, char **operands,
			       struct strings *ret)
{
	*ret = (struct strings){ 0 };
	if (input->trace)
		strings_add(ret, input->trace);
	for (char **operand = operands; *operand; operand++) {
		bool is_session = access(*operand, F_OK) < 0 &&
				  endpoint_state_of(*operand) == ENDPOINT_ALIVE;
		scoped_free char *path = is_session ? NULL : xstrdup(*operand);
		struct error *err = is_session ? find_session_trace(*operand, &path) : NULL;
		if (!path)
			return err ? err :
				     error_new("session '%s' has written no trace yet", *operand);
		strings_add(ret, path);
	}
	if (ret->count)
		return NULL;
	scoped_free char *current = current_session();
	scoped_free char *path = NULL;
	struct error *err = current ? find_session_trace(current, &path) : NULL;
	if (err)
		return err;
	if (path)
		print_note("reading session %s, in %s", current, path);
	else if (current && endpoint_state_of(current) == ENDPOINT_ALIVE)
		return error_new("session '%s' has written no trace yet; name another trace",
				 current);
	else if ((path = recording_find_newest()))
		print_note("reading %s", path);
	else
		return error_new("there is no trace in this directory; name one, or make one with "
				 "'weft record'");
	strings_add(ret, path);
	return NULL;
}

struct error *trace_input_open(struct trace_input *input, char **operands)
{
	if (input->custom_pairs.key && !input->custom_pairs.count)
		return error_usage("--key belongs to a --pair");
	scoped(strings_destroy) struct strings paths;
	struct error *find_error = trace_input_find(input, operands, &paths);
	return trace_input_open_paths(input, &paths, find_error);
}

struct error *trace_input_open_paths(struct trace_input *input, const struct strings *paths,
				     struct error *find_error)
{
	input->reader = reader_create(note_damage, input);
	input->progress_due = clock_ns(CLOCK_MONOTONIC) + PROGRESS_PERIOD;
	reader_show_progress(input->reader, show_progress);
	struct error *err = find_error;
	for (size_t i = 0; i < paths->count && !err; i++)
		err = reader_add(input->reader, paths->items[i]);
	size_t count;
	const struct event_type *const *types = reader_types(input->reader, &count);
	// A mistake in a rule is reported first, even if there is no trace.
	struct error *rule_error = rules_resolve_printed(&input->query.rules, types, count);
	if (rule_error)
		error_destroy(err);
	if (rule_error || err || !paths->items)
		return rule_error ? rule_error : err;
	input->title = paths->count > 1 ?
			       xasprintf("%s and %zu more", *paths->items, paths->count - 1) :
			       xstrdup(*paths->items);
	advise_on_patterns(&input->query.rules, types, count);
	advise_on_kernel_patterns(&input->query.rules, types, count);
	advise_on_exclusions(&input->query.rules, types, count);
	if (reader_is_unfinished(input->reader))
		warn(error_new("a recorder is still running or was killed, so its own trace may "
			       "lack the last events and losses; after a kill, those are in the "
			       "trace that 'weft recover' writes"));
	if ((err = custom_pairs_check(&input->custom_pairs, types, count)))
		return err;
	return custom_pairs_check_filters(&input->custom_pairs, &input->query.rules, types, count);
}

struct error *trace_input_open_results(const struct trace_input *input, const char *path,
				       struct results *ret)
{
	if (path && reader_has_directory_of(input->reader, path))
		return error_usage("writing '%s' would spoil the trace", path);
	return results_open(ret, path);
}

struct error *trace_input_check_query(const struct trace_input *input, const struct query *query)
{
	uint64_t missed = trace_filter_missed_contexts(query->trace_filter);
	if (trace_filter_has_failed(query->trace_filter))
		return error_usage("the rules' filters are too long together; events are missing");
	if (query->begin > query->end)
		return error_usage("--begin is after --end");
	if (missed && query->has_events)
		warn(error_new("the trace does not have $ctx.%s; record it with -t",
			       context_table[contexts_take(&missed)].name));
	else if (!query->has_events && !input->damage_count)
		print_note("the trace has no events");
	else if (!query->has_passed && query->has_events)
		print_note("no event in the trace passes these options");
	return NULL;
}

int trace_input_close(struct trace_input *input, struct error *err)
{
	if (input->reader)
		reader_destroy(input->reader);
	rules_destroy(&input->query.rules);
	free(input->query.pids.items);
	for (size_t i = 0; i < input->custom_pairs.count; i++) {
		free(input->custom_pairs.items[i].start);
		free(input->custom_pairs.items[i].end);
	}
	free(input->custom_pairs.items);
	free(input->title);
	progress_end();
	if (!err && input->damage_count)
		err = error_new(
			"the trace is damaged in %u place%s; all that was intact has been read",
			input->damage_count, plural(input->damage_count));
	return err ? fail(err) : EXIT_SUCCESS;
}
