/* The subcommands that create, destroy, start, stop and clear sessions, and their like. */

#include <inttypes.h>
#include <stdlib.h>

#include "cli/common/terminal.h"
#include "cli/lttng/lttng_words.h"
#include "cli/lttng/subcommands.h"
#include "control/client/current_session.h"
#include "control/config/paths.h"

#define LIVE_TIMER_DEFAULT 1000000

struct create_arguments {
	const char *output, *url, *live_address, *shm_path;
	bool snapshot, no_output, is_obsolete;
	uint64_t live_timer;
};

static struct error *set_live(void *timer, const char *value)
{
	*(uint64_t *)timer = LIVE_TIMER_DEFAULT;
	struct error *err = value ? option_microseconds(timer, value) : NULL;
	return err || (*(uint64_t *)timer && *(uint64_t *)timer <= UINT32_MAX) ?
		       err :
		       error_usage("the live timer must be from 1 us to an hour");
}

static struct error *check_format(void *unused UNUSED, const char *value)
{
	return strcmp(value, "default") == 0 || strcmp(value, "ctf-1.8") == 0 ?
		       NULL :
		       error_usage("--trace-format %s is not supported: weft writes ctf-1.8",
				   value);
}

#define AT(member) .offset = offsetof(struct create_arguments, member)

static const struct option create_options[] = {
	{ 'o', "output", "DIR", option_text, AT(output) },
	{ 0, "snapshot", NULL, option_flag, AT(snapshot) },
	{ 0, "live", "[=PERIOD]", set_live, AT(live_timer) },
	{ 0, "live-address", "[HOST:]PORT", option_text, AT(live_address) },
	{ 0, "no-output", NULL, option_flag, AT(no_output) },
	{ 'U', "set-url", "URL", option_text, AT(url) },
	{ 'F', "trace-format", "FORMAT", .apply = check_format },
	{ 0, "shm-path", "DIR", option_text, AT(shm_path) },
	{ 0, "no-consumer", NULL, option_flag, AT(is_obsolete) },
	{ 'C', "ctrl-url", "URL", .refusal = NO_RELAY },
	{ 'D', "data-url", "URL", .refusal = NO_RELAY },
	{ 0 },
};

static struct error *choose_output(const struct create_arguments *arguments, const char *directory,
				   struct session_config *config)
{
	const char *url = arguments->url && arguments->live_timer &&
					  url_is_local_relay(arguments->url) ?
				  NULL :
				  arguments->url;
	if (arguments->live_timer && (arguments->snapshot || arguments->no_output))
		return error_usage("--live goes with neither --snapshot nor --no-output");
	if (arguments->no_output + (arguments->output != NULL) + (url != NULL) > 1)
		return error_usage("give only one of --output, --set-url and --no-output");
	if (arguments->live_address && !arguments->live_timer)
		return error_usage("--live-address needs --live");
	config->mode = arguments->snapshot   ? MODE_SNAPSHOT :
		       arguments->live_timer ? MODE_LIVE :
		       arguments->no_output  ? MODE_NO_OUTPUT :
					       MODE_NORMAL;
	config->live_timer = arguments->live_timer;
	config->live_address = string_copy(arguments->live_address);
	if (arguments->no_output)
		return NULL;
	if (arguments->snapshot)
		config->snapshots = (struct snapshot_output){ xstrdup("snapshot-1"), .id = 1 };
	char **path = arguments->snapshot ? &config->snapshots.path : &config->path;
	*path = default_trace_path(config->name, arguments->live_timer);
	return url || arguments->output ?
		       destination_parse(directory, url ? url : arguments->output, path) :
		       NULL;
}

/*
 * LTTng also takes the period as a word of its own after --live. This turns that word into
 * "--live=PERIOD". `*ret` is the new word, which the caller frees.
 */
static void join_live_period(char **args, char **ret)
{
	for (; *args && strcmp(*args, "--") != 0; args++) {
		if (strcmp(*args, "--live") != 0 || !args[1] || *ret || *args[1] < '0' ||
		    *args[1] > '9' || strspn(args[1], "0123456789nums") < strlen(args[1]))
			continue;
		args[1] = *ret = xasprintf("--live=%s", args[1]);
	}
}

/* Creates the session under the name that was given, or else under the first free generated one. */
static struct error *create_with_any_name(struct invocation *invocation,
					  const struct create_arguments *arguments,
					  struct session_config *config)
{
	struct formatted date = date_format(DATE_IN_NAMES);
	for (unsigned copy = 1;; copy++) {
		config->name = *invocation->args ? xstrdup(*invocation->args) :
						   xasprintf(copy > 1 ? "auto-%s-%u" : "auto-%s",
							     date.text, copy);
		struct error *err = choose_output(arguments, invocation->directory, config);
		if (!err && !(err = client_create_session(&invocation->client, config)))
			return NULL;
		if (*invocation->args || !error_has_code(err, CONTROL_SESSION_EXISTS))
			return err;
		error_destroy(err);
		session_config_destroy(config);
	}
}

/* Scripts read these lines, and the others that this file prints, so they have LTTng's wording. */
static void announce_creation(struct invocation *invocation, const struct session_config *config)
{
	invocation_print(invocation, "%s %s created.",
			 config->mode == MODE_SNAPSHOT ? "Snapshot session" :
			 config->mode == MODE_LIVE     ? "Live session" :
							 "Session",
			 config->name);
	if (config->path)
		invocation_print(invocation, "Traces will be output to %s", config->path);
	if (config->snapshots.path)
		invocation_print(invocation, "Default snapshot output set to %s",
				 config->snapshots.path);
	if (config->mode == MODE_LIVE)
		invocation_print(invocation, "Live timer interval set to %" PRIu64 " us",
				 config->live_timer);
}

struct error *create_subcommand(struct invocation *invocation)
{
	struct create_arguments arguments = { 0 };
	scoped_free char *joined = NULL;
	join_live_period(invocation->args, &joined);
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 1, .groups = { { create_options, &arguments } } });
	if (!err && arguments.is_obsolete) {
		print_note("--no-consumer is obsolete; use --no-output");
		invocation->status = EXIT_WARNING;
		return NULL;
	}
	scoped(session_config_destroy) struct session_config config = { 0 };
	if (err || (err = create_with_any_name(invocation, &arguments, &config)))
		return err;
	announce_creation(invocation, &config);
	if (arguments.shm_path)
		invocation_warn(invocation,
				error_new("--shm-path has no effect, and nothing will be in '%s'; "
					  "after a kill, use 'weft recover'",
					  arguments.shm_path));
	if ((err = current_session_set(config.name)))
		invocation_warn(invocation, err);
	return NULL;
}

/* Parses the arguments of a subcommand that takes a session as its operand, or --all or --glob. */
static struct error *parse_sessions(struct invocation *invocation)
{
	struct error *err =
		invocation_parse(invocation, &(struct syntax){ 1, .common = TAKES_SEVERAL });
	invocation->session_name = *invocation->args;
	return err;
}

/* Removes the selected sessions that are dead. Returns whether that leaves nothing to do. */
static bool destroy_dead(struct invocation *invocation, struct error **err)
{
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	for (size_t i = 0; i < names.count && !*err; i++) {
		const char *name = names.items[i];
		if (!invocation_selects(invocation, name) ||
		    endpoint_state_of(name) != ENDPOINT_DEAD ||
		    (*err = client_remove_dead_session(name)))
			continue;
		invocation_print(invocation,
				 "Session %s was dead, and is now gone. 'weft recover --list' "
				 "shows any buffers that it left.",
				 name);
		if (!invocation->all && !invocation->glob)
			return true;
	}
	return *err;
}

static struct error *destroy(struct invocation *invocation)
{
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = invocation_ask(
		invocation, &(struct control_request){ .kind = REQUEST_DESTROY }, &reply);
	if (err)
		return err;
	if (reply.path)
		invocation_print(invocation, CHUNK_MESSAGE, invocation->session_name, reply.path);
	invocation_print(invocation, "Session %s destroyed", invocation->session_name);
	return NULL;
}

struct error *destroy_subcommand(struct invocation *invocation)
{
	struct error *err = parse_sessions(invocation);
	if (err)
		return err;
	const char *current = invocation->current_session = current_session();
	if (!invocation->session_name && !invocation->glob)
		invocation->session_name = current;
	if (!destroy_dead(invocation, &err))
		err = invocation_for_each_session(invocation, destroy);
	if (current && endpoint_state_of(current) == ENDPOINT_FREE)
		error_keep_first(&err, current_session_set(NULL));
	return err;
}

static struct error *start_or_stop(struct invocation *invocation)
{
	bool starts = strcmp(invocation->command, "start") == 0;
	const struct control_request request = { .kind = starts ? REQUEST_START : REQUEST_STOP };
	struct error *err = invocation_ask(invocation, &request, NULL);
	if (error_has_code(err, CONTROL_ALREADY_STARTED) ||
	    error_has_code(err, CONTROL_ALREADY_STOPPED)) {
		invocation_warn(invocation, err);
		invocation->status = EXIT_WARNING;
		return NULL;
	}
	if (!err)
		invocation_print(invocation, "Tracing %s for session %s",
				 starts ? "started" : "stopped", invocation->session_name);
	return err;
}

struct error *start_subcommand(struct invocation *invocation)
{
	struct error *err = parse_sessions(invocation);
	if (err)
		return err;
	client_revive_notifyd(&invocation->client);
	return invocation_for_each_session(invocation, start_or_stop);
}

struct error *stop_subcommand(struct invocation *invocation)
{
	struct error *err = parse_sessions(invocation);
	return err ? err : invocation_for_each_session(invocation, start_or_stop);
}

static struct error *clear(struct invocation *invocation)
{
	struct error *err = invocation_ask(
		invocation, &(struct control_request){ .kind = REQUEST_CLEAR }, NULL);
	if (!err)
		invocation_print(invocation, "Session \"%s\" cleared", invocation->session_name);
	return err;
}

struct error *clear_subcommand(struct invocation *invocation)
{
	struct error *err = parse_sessions(invocation);
	return err ? err : invocation_for_each_session(invocation, clear);
}

struct error *set_session_subcommand(struct invocation *invocation)
{
	struct error *err = invocation_parse(invocation, &(struct syntax){ .operands_max = 1 });
	if (err || !*invocation->args)
		return err ? err : error_usage("name the session");
	scoped(control_reply_destroy) struct control_reply reply;
	if ((err = client_describe_session(*invocation->args, &reply)))
		return err;
	invocation_print(invocation, "Session set to %s", *invocation->args);
	return current_session_set(*invocation->args);
}

struct error *regenerate_subcommand(struct invocation *invocation)
{
	// LTTng's obsolete "metadata regenerate" stands for "regenerate metadata".
	bool is_obsolete = strcmp(invocation->command, "metadata") == 0;
	invocation->command = "regenerate";
	struct error *err =
		invocation_parse(invocation, &(struct syntax){ 1, .common = TAKES_SESSION });
	const char *what = err || !*invocation->args ? "" : *invocation->args;
	bool is_clock = strcmp(what, is_obsolete ? "regenerate" : "metadata") == 0;
	if (!err && !is_clock && strcmp(what, "statedump") != 0)
		err = error_usage(
			"write 'weft regenerate metadata' or 'weft regenerate statedump'");
	const struct control_request request = { .kind = is_clock ? REQUEST_RESAMPLE_CLOCK :
								    REQUEST_DUMP_STATE };
	if (err || (err = invocation_ask(invocation, &request, NULL)))
		return err;
	invocation_print(invocation, "%s successfully regenerated for session %s",
			 is_clock ? "Metadata" : "State dump", invocation->session_name);
	return NULL;
}
