/* The commands for a session's snapshots and rotations. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/lttng/lttng_words.h"
#include "cli/lttng/subcommands.h"
#include "control/session/snapshot.h"

struct snapshot_request {
	const char *name;
	const char *max_size;
};

static const struct option snapshot_options[] = {
	{ 'n', "name", "NAME", "that its directories begin with", option_text,
	  offsetof(struct snapshot_request, name) },
	{ 'm', "max-size", "SIZE", "keep only the newest events that fit", option_text,
	  offsetof(struct snapshot_request, max_size) },
	{ 'C', "ctrl-url", "URL", NO_RELAY, NULL, 0 },
	{ 'D', "data-url", "URL", NO_RELAY, NULL, 0 },
	{ 0 },
};

static struct error *fill_output(struct invocation *invocation,
				 const struct snapshot_request *request,
				 struct snapshot_output *output)
{
	struct error *err = request->name ? name_check("snapshot", request->name) : NULL;
	if (request->name)
		string_set(&output->name, request->name);
	if (!err && request->max_size)
		err = size_parse(request->max_size, &output->max_size);
	return err || !invocation->args[1] ?
		       err :
		       destination_parse(invocation->directory, invocation->args[1], &output->path);
}

static struct error *record(struct invocation *invocation, const struct snapshot_request *request)
{
	struct snapshot_output *output = &invocation_draft(invocation)->snapshots;
	if (invocation->args[1]) {
		string_set(&output->name, NULL);
		output->max_size = 0;
	}
	scoped_free char *path = NULL;
	struct error *err = fill_output(invocation, request, output);
	if (err || (err = snapshot_record(&invocation->session->channels, output,
					  &invocation->session->next_snapshot, &path)))
		return err;
	invocation_say(invocation, "Snapshot recorded successfully for session %s",
		       invocation->draft.name);
	invocation_say(invocation, "The snapshot is in %s", path);
	return NULL;
}

static void show_output(struct invocation *invocation, const char *indent,
			const struct snapshot_output *output)
{
	scoped_free char *limit = xasprintf(" (max size: %" PRIu64 " bytes)", output->max_size);
	invocation_say(invocation, "%s[%" PRIu64 "] %s: %s%s", indent, output->id, output->name,
		       output->path, output->max_size ? limit : "");
}

static struct error *add_output(struct invocation *invocation,
				const struct snapshot_request *request)
{
	struct session_config *config = invocation_draft(invocation);
	struct snapshot_output *output = &config->snapshots;
	if (config->path)
		return error_new("session '%s' takes no snapshots; create one with --snapshot",
				 config->name);
	if (!invocation->args[1])
		return error_usage("give the directory for the snapshots");
	if (output->name)
		return error_new("session '%s' has an output already; remove it with 'weft "
				 "snapshot del-output %s'",
				 config->name, output->name);
	output->name = xasprintf("snapshot-%" PRIu64, ++output->id);
	struct error *err = fill_output(invocation, request, output);
	if (err)
		return err;
	invocation_say(invocation, "Snapshot output successfully added for session %s",
		       config->name);
	show_output(invocation, "  ", output);
	return invocation_apply(invocation);
}

static struct error *remove_output(struct invocation *invocation,
				   const struct snapshot_request *request UNUSED)
{
	struct snapshot_output *output = &invocation_draft(invocation)->snapshots;
	const char *which = invocation->args[1];
	scoped_free char *id = xasprintf("%" PRIu64, output->id);
	if (!which || !output->name || (strcmp(which, output->name) != 0 && strcmp(which, id) != 0))
		return error_new("give the output's id or name, as 'weft snapshot list-output' "
				 "shows it");
	invocation_say(invocation, "Snapshot output %s%s successfully deleted for session %s",
		       strcmp(which, id) == 0 ? "id " : "", which, invocation->draft.name);
	string_set(&output->name, NULL);
	string_set(&output->path, NULL);
	output->max_size = 0;
	return invocation_apply(invocation);
}

static struct error *list_output(struct invocation *invocation,
				 const struct snapshot_request *request UNUSED)
{
	const struct session_config *config = &invocation->session->config;
	const struct snapshot_output *output = &config->snapshots;
	if (config->path)
		return error_new("session '%s' takes no snapshots; create one with --snapshot",
				 config->name);
	invocation_say(invocation, "Snapshot output list for session %s", config->name);
	if (output->name)
		show_output(invocation, "    ", output);
	else
		invocation_say(invocation, "    None");
	return NULL;
}

struct error *snapshot_subcommand(struct invocation *invocation)
{
	static const struct {
		const char *name;
		struct error *(*run)(struct invocation *invocation,
				     const struct snapshot_request *request);
	} actions[] = { { "record", record },
			{ "add-output", add_output },
			{ "del-output", remove_output },
			{ "list-output", list_output } };
	struct snapshot_request request = { 0 };
	struct error *err = invocation_parse(
		invocation,
		&(struct syntax){ "{record [DIR] | add-output DIR | list-output | "
				  "del-output ID} [OPTION]...",
				  "Writes what the buffers of a session with --snapshot "
				  "hold, and leaves them as they\nare; or changes where "
				  "that goes.",
				  2,
				  TAKES_SESSION,
				  { { "Options", snapshot_options, &request } } });
	size_t i = 0;
	while (i < COUNT_OF(actions) && !strings_equal(*invocation->args, actions[i].name))
		i++;
	if (i == COUNT_OF(actions))
		return err ? err :
			     error_usage("say what to do: record, add-output, list-output or "
					 "del-output");
	return invocation_arrives(invocation, invocation->session_name, &err) ?
		       actions[i].run(invocation, &request) :
		       err;
}

struct error *rotate_subcommand(struct invocation *invocation)
{
	static const struct option options[] = { { 'n', "no-wait", NULL, NULL, option_ignore, 0 },
						 { 0 } };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ "[SESSION]",
					      "Moves the trace so far to the session's archives, "
					      "where "
					      "it opens alone, and goes on.",
					      1, .groups = { { "Options", options, NULL } } });
	scoped_free char *path = NULL;
	if (invocation_arrives(invocation, *invocation->args, &err) &&
	    !(err = rotation_rotate(&invocation->session->rotation, &path)))
		invocation_say(invocation, CHUNK_MESSAGE, invocation->session->config.name, path);
	return err;
}

/* Of the timer and of the size. */
struct schedules {
	const char *values[2];
	bool flags[2];
};

static struct error *change_schedules(struct invocation *invocation,
				      const struct schedules *schedules, bool enables)
{
	static const char *const names[] = { "timer", "size" };
	struct session_config *config = invocation_draft(invocation);
	uint64_t *amounts[] = { &config->rotation_timer, &config->rotation_size };
	struct error *err = NULL;
	for (size_t i = 0; i < COUNT_OF(names) && !err; i++) {
		if (!schedules->values[i] && !schedules->flags[i])
			continue;
		if (!*amounts[i] != enables)
			return error_new("session '%s' %s by %s", config->name,
					 enables ? "rotates already" : "does not rotate", names[i]);
		*amounts[i] = 0;
		if (enables &&
		    !(err = (i ? option_size : option_microseconds)(amounts[i],
								    schedules->values[i])) &&
		    !*amounts[i])
			err = error_usage("--%s must be more than 0", names[i]);
		const char *kind = i ? "size-based" : "periodic";
		if (enables)
			invocation_say(invocation,
				       "Enabled %s rotations every %" PRIu64 " %s on session %s",
				       kind, *amounts[i], i ? "bytes written" : "us", config->name);
		else
			invocation_say(invocation, "Disabled %s rotation on session %s", kind,
				       config->name);
	}
	if (!invocation->reply->out.length)
		return error_usage("give --timer, --size or both");
	return err ? err : invocation_apply(invocation);
}

struct error *enable_rotation_subcommand(struct invocation *invocation)
{
	static const struct option options[] = {
		{ 0, "timer", "PERIOD", "in us, or with a unit", option_text,
		  offsetof(struct schedules, values[0]) },
		{ 0, "size", "SIZE", "once a chunk is this large", option_text,
		  offsetof(struct schedules, values[1]) },
		{ 0 },
	};
	struct schedules schedules = { 0 };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ "OPTION...",
					      "Has a session rotate by itself.",
					      0,
					      TAKES_SESSION,
					      { { "Options", options, &schedules } } });
	return invocation_arrives(invocation, invocation->session_name, &err) ?
		       change_schedules(invocation, &schedules, true) :
		       err;
}

struct error *disable_rotation_subcommand(struct invocation *invocation)
{
	static const struct option options[] = {
		{ 0, "timer", NULL, "by time", option_flag, offsetof(struct schedules, flags[0]) },
		{ 0, "size", NULL, "by size", option_flag, offsetof(struct schedules, flags[1]) },
		{ 0 },
	};
	struct schedules schedules = { 0 };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ "OPTION...",
					      "Keeps a session from rotating by itself.",
					      0,
					      TAKES_SESSION,
					      { { "Options", options, &schedules } } });
	return invocation_arrives(invocation, invocation->session_name, &err) ?
		       change_schedules(invocation, &schedules, false) :
		       err;
}
