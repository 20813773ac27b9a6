/* The subcommands for a session's snapshots and rotations. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/lttng/lttng_words.h"
#include "cli/lttng/subcommands.h"
#include "control/config/paths.h"

struct snapshot_arguments {
	const char *name;
	const char *max_size;
};

static const struct option snapshot_options[] = {
	{ 'n', "name", "NAME", option_text, .offset = offsetof(struct snapshot_arguments, name) },
	{ 'm', "max-size", "SIZE", option_text,
	  .offset = offsetof(struct snapshot_arguments, max_size) },
	{ 'C', "ctrl-url", "URL", .refusal = NO_RELAY },
	{ 'D', "data-url", "URL", .refusal = NO_RELAY },
	{ 0 },
};

/* Sends a request that has the settings from the options, and the directory from the operand. */
static struct error *send_output(struct invocation *invocation, enum request_kind kind,
				 const struct snapshot_arguments *arguments,
				 struct control_reply *reply)
{
	scoped_free char *path = NULL;
	uint64_t max_size = 0;
	struct error *err = arguments->max_size ? size_parse(arguments->max_size, &max_size) : NULL;
	if (!err && invocation->args[1])
		err = destination_parse(invocation->directory, invocation->args[1], &path);
	const struct control_request request = {
		kind,
		.snapshot = { { (char *)arguments->name, path, .max_size = max_size },
			      arguments->max_size != NULL },
	};
	return err ? err : invocation_ask(invocation, &request, reply);
}

static struct error *record(struct invocation *invocation,
			    const struct snapshot_arguments *arguments)
{
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = send_output(invocation, REQUEST_SNAPSHOT, arguments, &reply);
	if (err)
		return err;
	invocation_print(invocation, "Snapshot recorded successfully for session %s",
			 invocation->session_name);
	invocation_print(invocation, "The snapshot is in %s", reply.path);
	return NULL;
}

static void show_output(struct invocation *invocation, const char *indent,
			const struct snapshot_output *output)
{
	scoped_free char *limit = xasprintf(" (max size: %" PRIu64 " bytes)", output->max_size);
	invocation_print(invocation, "%s[%" PRIu64 "] %s: %s%s", indent, output->id, output->name,
			 output->path, output->max_size ? limit : "");
}

static struct error *add_output(struct invocation *invocation,
				const struct snapshot_arguments *arguments)
{
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = send_output(invocation, REQUEST_ADD_SNAPSHOT_OUTPUT, arguments, &reply);
	if (err)
		return err;
	invocation_print(invocation, "Snapshot output successfully added for session %s",
			 invocation->session_name);
	show_output(invocation, "  ", &reply.output);
	return NULL;
}

static struct error *remove_output(struct invocation *invocation,
				   const struct snapshot_arguments *arguments UNUSED)
{
	char *which = invocation->args[1];
	const struct control_request request = { REQUEST_REMOVE_SNAPSHOT_OUTPUT,
						 .snapshot.output.name = which };
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = invocation_ask(invocation, &request, &reply);
	if (err)
		return err;
	scoped_free char *id = xasprintf("%" PRIu64, reply.output.id);
	invocation_print(invocation, "Snapshot output %s%s successfully deleted for session %s",
			 string_equal(which, id) ? "id " : "", which, invocation->session_name);
	return NULL;
}

static struct error *list_output(struct invocation *invocation,
				 const struct snapshot_arguments *arguments UNUSED)
{
	const struct control_request request = { .kind = REQUEST_GET_SNAPSHOT_OUTPUT };
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = invocation_ask(invocation, &request, &reply);
	if (err)
		return err;
	invocation_print(invocation, "Snapshot output list for session %s",
			 invocation->session_name);
	if (reply.output.name)
		show_output(invocation, "    ", &reply.output);
	else
		invocation_print(invocation, "    None");
	return NULL;
}

struct error *snapshot_subcommand(struct invocation *invocation)
{
	static const struct {
		const char *name;
		struct error *(*run)(struct invocation *invocation,
				     const struct snapshot_arguments *arguments);
	} actions[] = { { "record", record },
			{ "add-output", add_output },
			{ "del-output", remove_output },
			{ "list-output", list_output } };
	struct snapshot_arguments arguments = { 0 };
	struct error *err = invocation_parse(
		invocation,
		&(struct syntax){ 2, TAKES_SESSION, { { snapshot_options, &arguments } } });
	size_t i = 0;
	while (i < COUNT_OF(actions) && !string_equal(*invocation->args, actions[i].name))
		i++;
	if (i == COUNT_OF(actions))
		return err ? err :
			     error_usage("say what to do: record, add-output, list-output or "
					 "del-output");
	return err ? err : actions[i].run(invocation, &arguments);
}

struct error *rotate_subcommand(struct invocation *invocation)
{
	static const struct option options[] = {
		{ 'n', "no-wait", NULL, .apply = option_ignore },
		{ 0 },
	};
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 1, .groups = { { options, NULL } } });
	invocation->session_name = *invocation->args;
	const struct control_request request = { .kind = REQUEST_ROTATE };
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	if (!err && !(err = invocation_ask(invocation, &request, &reply)))
		invocation_print(invocation, CHUNK_MESSAGE, invocation->session_name, reply.path);
	return err;
}

/* `options` are --timer and --size, whose offsets refer to an array of their values. */
static struct error *change_schedules(struct invocation *invocation, const struct option *options,
				      bool enables)
{
	const char *values[SCHEDULE_KINDS] = { 0 };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 0, TAKES_SESSION, { { options, values } } });
	if (err || (!values[SCHEDULE_TIMER] && !values[SCHEDULE_SIZE]))
		return err ? err : error_usage("give --timer, --size or both");
	struct control_request request = { enables ? REQUEST_ENABLE_SCHEDULES :
						     REQUEST_DISABLE_SCHEDULES,
					   .schedules = { .is_given = { false } } };
	uint64_t *amounts = request.schedules.amounts;
	for (int kind = 0; kind < SCHEDULE_KINDS && !err; kind++) {
		request.schedules.is_given[kind] = values[kind];
		if (values[kind] && enables)
			err = (kind == SCHEDULE_SIZE ? option_size : option_microseconds)(
				&amounts[kind], values[kind]);
	}
	if (err || (err = invocation_ask(invocation, &request, NULL)))
		return err;
	for (int kind = 0; kind < SCHEDULE_KINDS; kind++) {
		const char *name = kind == SCHEDULE_SIZE ? "size-based" : "periodic";
		if (values[kind] && enables)
			invocation_print(invocation,
					 "Enabled %s rotations every %" PRIu64 " %s on session %s",
					 name, amounts[kind],
					 kind == SCHEDULE_SIZE ? "bytes written" : "us",
					 invocation->session_name);
		else if (values[kind])
			invocation_print(invocation, "Disabled %s rotation on session %s", name,
					 invocation->session_name);
	}
	return NULL;
}

#define AT(kind) .offset = (kind) * sizeof(const char *)

struct error *enable_rotation_subcommand(struct invocation *invocation)
{
	static const struct option options[] = {
		{ 0, "timer", "PERIOD", option_text, AT(SCHEDULE_TIMER) },
		{ 0, "size", "SIZE", option_text, AT(SCHEDULE_SIZE) },
		{ 0 },
	};
	return change_schedules(invocation, options, true);
}

struct error *disable_rotation_subcommand(struct invocation *invocation)
{
	static const struct option options[] = {
		{ 0, "timer", NULL, option_text, AT(SCHEDULE_TIMER) },
		{ 0, "size", NULL, option_text, AT(SCHEDULE_SIZE) },
		{ 0 },
	};
	return change_schedules(invocation, options, false);
}
