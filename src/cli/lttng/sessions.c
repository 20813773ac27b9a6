/* The commands that begin, end, start and stop background sessions. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "cli/lttng/lttng_words.h"
#include "cli/lttng/subcommands.h"
#include "rule/rule_check.h"

#define LIVE_TIMER_DEFAULT 1000000

struct creation {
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

#define AT(member) offsetof(struct creation, member)

static const struct option create_options[] = {
	{ 'o', "output", "DIR", "instead of a new directory in ~/lttng-traces", option_text,
	  AT(output) },
	{ 0, "snapshot", NULL, "keep the newest events in memory, for 'weft snapshot'", option_flag,
	  AT(snapshot) },
	{ 0, "live", "[=PERIOD]", "let Babeltrace read it as it is written (1s)", set_live,
	  AT(live_timer) },
	{ 0, "live-address", "[HOST:]PORT", "where it does so (127.0.0.1:5344)", option_text,
	  AT(live_address) },
	{ 0, "no-output", NULL, "write nothing, unless a snapshot is given a directory",
	  option_flag, AT(no_output) },
	{ 'U', "set-url", "URL", NULL, option_text, AT(url) },
	{ 'F', "trace-format", "FORMAT", NULL, check_format, 0 },
	{ 0, "shm-path", "DIR", NULL, option_text, AT(shm_path) },
	{ 0, "no-consumer", NULL, NULL, option_flag, AT(is_obsolete) },
	{ 'C', "ctrl-url", "URL", NO_RELAY, NULL, 0 },
	{ 'D', "data-url", "URL", NO_RELAY, NULL, 0 },
	{ 0 },
};

static struct error *choose_output(const struct creation *creation, const char *directory,
				   struct session_config *config)
{
	const char *url = creation->url && creation->live_timer &&
					  url_is_local_relay(creation->url) ?
				  NULL :
				  creation->url;
	if (creation->snapshot + (creation->live_timer != 0) > 1 ||
	    (creation->no_output && creation->live_timer))
		return error_usage("--live goes with neither --snapshot nor --no-output");
	if (creation->no_output + (creation->output != NULL) + (url != NULL) > 1)
		return error_usage("give only one of --output, --set-url and --no-output");
	if (creation->live_address && !creation->live_timer)
		return error_usage("--live-address needs --live");
	config->mode = creation->snapshot   ? MODE_SNAPSHOT :
		       creation->live_timer ? MODE_LIVE :
		       creation->no_output  ? MODE_NO_OUTPUT :
					      MODE_NORMAL;
	config->live_timer = creation->live_timer;
	config->live_address = string_copy(creation->live_address);
	if (creation->no_output)
		return NULL;
	if (creation->snapshot)
		config->snapshots = (struct snapshot_output){ xstrdup("snapshot-1"), .id = 1 };
	char **path = creation->snapshot ? &config->snapshots.path : &config->path;
	*path = default_trace_path(config->name, creation->live_timer);
	return url || creation->output ?
		       destination_parse(directory, url ? url : creation->output, path) :
		       NULL;
}

/* LTTng also takes the period as a word of its own. */
static void join_live_period(char **args, char **ret)
{
	for (; *args && strcmp(*args, "--") != 0; args++) {
		if (strcmp(*args, "--live") != 0 || !args[1] || *ret || *args[1] < '0' ||
		    *args[1] > '9' || strspn(args[1], "0123456789nums") < strlen(args[1]))
			continue;
		args[1] = *ret = xasprintf("--live=%s", args[1]);
	}
}

static struct error *launch_with_any_name(struct invocation *invocation,
					  const struct creation *creation)
{
	struct session_config *config = &invocation->draft;
	struct formatted date = date_format(DATE_IN_NAMES);
	for (unsigned copy = 1;; copy++) {
		config->name = *invocation->args ? xstrdup(*invocation->args) :
						   xasprintf(copy > 1 ? "auto-%s-%u" : "auto-%s",
							     date.text, copy);
		struct error *err = choose_output(creation, invocation->directory, config);
		if (!err && !(err = session_launch(invocation, config)))
			return NULL;
		if (*invocation->args || err->code != EEXIST)
			return err;
		error_destroy(err);
		session_config_destroy(config);
	}
}

/* Scripts read these lines, and those of the other commands here, so they have LTTng's wording. */
static void announce_creation(struct invocation *invocation, const struct session_config *config)
{
	invocation_say(invocation, "%s %s created.",
		       config->mode == MODE_SNAPSHOT ? "Snapshot session" :
		       config->mode == MODE_LIVE     ? "Live session" :
						       "Session",
		       config->name);
	if (config->path)
		invocation_say(invocation, "Traces will be output to %s", config->path);
	if (config->snapshots.path)
		invocation_say(invocation, "Default snapshot output set to %s",
			       config->snapshots.path);
	if (config->mode == MODE_LIVE)
		invocation_say(invocation, "Live timer interval set to %" PRIu64 " us",
			       config->live_timer);
}

struct error *create_subcommand(struct invocation *invocation)
{
	struct creation creation = { 0 };
	scoped_free char *joined = NULL;
	join_live_period(invocation->args, &joined);
	struct error *err =
		invocation->session ?
			error_new("a session creates no other") :
			invocation_parse(invocation,
					 &(struct syntax){ "[SESSION] [OPTION]...",
							   "Creates a session in the background, "
							   "and "
							   "makes it the current one.",
							   1,
							   .groups = { { "Options", create_options,
									 &creation } } });
	if (!err && creation.is_obsolete) {
		reply_fail(invocation->reply,
			   error_new("--no-consumer is obsolete; use --no-output"), EXIT_WARNING);
		return NULL;
	}
	if (err || (err = launch_with_any_name(invocation, &creation)))
		return err;
	const struct session_config *config = &invocation->draft;
	announce_creation(invocation, config);
	if (creation.shm_path)
		invocation_warn(invocation, error_new("--shm-path has no effect, and nothing will "
						      "be in "
						      "'%s'; after a kill, use 'weft recover'",
						      creation.shm_path));
	if ((err = current_session_set(config->name)))
		invocation_warn(invocation, err);
	return NULL;
}

static void tell_of_losses(struct invocation *invocation)
{
	invocation->session->has_reported_losses = !invocation->is_unheard;
	struct totals totals = session_totals(invocation->session);
	for (int loss = 0; loss < LOSS_COUNT; loss++) {
		uint64_t count = totals.lost[loss];
		if (!count)
			continue;
		// Scripts look for LTTng's "N events were discarded".
		scoped_free char *remedy = loss != LOSS_BUFFER_FULL ?
						   xstrdup(loss_cause(loss)->remedy) :
						   xasprintf("%" PRIu64 " events were discarded, "
							     "so raise the channel's "
							     "--subbuf-size, or select "
							     "fewer events",
							     count);
		invocation_warn(invocation, error_new("session '%s' has lost %s event%s because %s "
						      "(%s); %s",
						      invocation->session->config.name,
						      count_format(count).text, plural(count),
						      loss_cause(loss)->reason,
						      loss_cause(loss)->name, remedy));
	}
	if (totals.truncated || totals.unreadable)
		invocation_warn(invocation, error_new("%s events were cut to fit, and %s had a "
						      "field that "
						      "could not be read",
						      count_format(totals.truncated).text,
						      count_format(totals.unreadable).text));
	if (totals.stacks || totals.unnamed)
		invocation_warn(
			invocation,
			error_new("the recorder was too late to unwind %s stack%s, and to learn "
				  "the names of %s thread%s",
				  count_format(totals.stacks).text, plural(totals.stacks),
				  count_format(totals.unnamed).text, plural(totals.unnamed)));
}

/* LTTng says nothing of a filter that names no field. */
static void review_filters(struct invocation *invocation)
{
	const struct session *session = invocation->session;
	scoped_free char *path =
		xasprintf("%s/ust", session->config.path ? session->config.path : "/dev/null");
	struct reader *reader = reader_create(NULL, NULL);
	size_t count = 0;
	const struct event_type *const *types = NULL;
	for (size_t i = 0; i < session->channels.count; i++) {
		const struct channel *active = session->channels.items[i];
		const struct rules *rules = &active->plan->options.rules;
		if (active->is_map || active->instance.retired_at ||
		    active->domain != DOMAIN_APPLICATIONS || !rules_have_filters(rules))
			continue;
		if (!types) {
			error_destroy(reader_add(reader, path));
			types = reader_types(reader, &count);
		}
		struct error *flaw = rules_check_filters(rules, types, count,
							 !types_have_unwritten(types, count));
		if (flaw)
			invocation_warn(invocation, flaw);
	}
	reader_destroy(reader);
}

static struct error *parse_plainly(struct invocation *invocation, const char *description)
{
	return invocation_parse(invocation, &(struct syntax){ "[SESSION] [OPTION]...", description,
							      1, .common = TAKES_SEVERAL });
}

/* Gives whether that was all that there was to do. */
static bool destroy_dead(struct invocation *invocation, const char *named, struct error **err)
{
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	for (size_t i = 0; i < names.count && !*err; i++) {
		const char *name = names.items[i];
		bool is_meant = invocation->all ||
				(named && (invocation->glob ? text_matches(name, strlen(name),
									   named, strlen(named)) :
							      strcmp(name, named) == 0));
		if (!is_meant || endpoint_state_of(name) != ENDPOINT_DEAD ||
		    (*err = dead_session_remove(name)))
			continue;
		invocation_say(invocation,
			       "Session %s was dead, and is now gone. 'weft recover --list' shows "
			       "any "
			       "buffers that it left.",
			       name);
		if (!invocation->all && !invocation->glob)
			return true;
	}
	return false;
}

struct error *destroy_subcommand(struct invocation *invocation)
{
	struct error *err = parse_plainly(invocation, "Stops a session, completes its trace, and "
						      "ends "
						      "it.");
	if (!err && !invocation->session) {
		scoped_free char *current = current_session();
		const char *named = *invocation->args ? *invocation->args :
				    invocation->glob  ? NULL :
							current;
		if (!destroy_dead(invocation, named, &err))
			invocation_arrives(invocation, named, &err);
		if (current && endpoint_state_of(current) == ENDPOINT_FREE)
			error_keep(&err, current_session_set(NULL));
	}
	if (err || !invocation->session)
		return err;
	struct session *session = invocation->session;
	uint64_t lost = session_totals(session).all_lost;
	scoped_free char *chunk = NULL;
	err = session_finish(session, &chunk);
	if (!session->has_reported_losses || session_totals(session).all_lost != lost)
		tell_of_losses(invocation);
	if (chunk)
		invocation_say(invocation, CHUNK_MESSAGE, session->config.name, chunk);
	invocation_say(invocation, "Session %s destroyed", session->config.name);
	daemon_end(invocation->daemon);
	return err ? error_context(err, "session '%s' has ended, but", session->config.name) : NULL;
}

static struct error *decline(struct invocation *invocation, const char *state)
{
	invocation_warn(invocation, error_new("Tracing already %s for session %s", state,
					      invocation->session->config.name));
	invocation->reply->status = EXIT_WARNING;
	return NULL;
}

struct error *start_subcommand(struct invocation *invocation)
{
	struct error *err = parse_plainly(invocation, "Starts recording what a session's rules "
						      "select.");
	if (!err)
		notifyd_revive(invocation);
	if (!invocation_arrives(invocation, *invocation->args, &err))
		return err;
	if (invocation->session->channels.is_started)
		return decline(invocation, "started");
	invocation_say(invocation, "Tracing started for session %s",
		       invocation->session->config.name);
	return session_start(invocation->session);
}

struct error *stop_subcommand(struct invocation *invocation)
{
	struct error *err = parse_plainly(invocation, "Stops recording. When it returns, the trace "
						      "is "
						      "complete and readable.");
	if (!invocation_arrives(invocation, *invocation->args, &err))
		return err;
	if (!invocation->session->channels.is_started)
		return decline(invocation, "stopped");
	invocation_say(invocation, "Tracing stopped for session %s",
		       invocation->session->config.name);
	err = session_stop(invocation->session);
	tell_of_losses(invocation);
	review_filters(invocation);
	return err;
}

struct error *clear_subcommand(struct invocation *invocation)
{
	struct error *err = parse_plainly(invocation,
					  "Empties a session's buffers, deletes its trace "
					  "but for the archives, and zeroes its\nmaps.");
	if (!invocation_arrives(invocation, *invocation->args, &err))
		return err;
	invocation_say(invocation, "Session \"%s\" cleared", invocation->session->config.name);
	return session_clear(invocation->session);
}

struct error *set_session_subcommand(struct invocation *invocation)
{
	struct error *err =
		invocation_parse(invocation, &(struct syntax){ "SESSION",
							       "Makes a session the one that "
							       "other commands are for.",
							       .operands_max = 1 });
	if (err || !*invocation->args || invocation->session)
		return err ? err : error_usage("name the session");
	if ((err = invocation_ask(invocation, *invocation->args, (char *[]){ SESSION_PATH, NULL },
				  NULL)))
		return err;
	invocation_say(invocation, "Session set to %s", *invocation->args);
	return current_session_set(*invocation->args);
}

struct error *regenerate_subcommand(struct invocation *invocation)
{
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ "metadata|statedump [OPTION]...",
					      "metadata notes anew how the trace's clock "
					      "stands to the date, after that was set.\n"
					      "statedump records the state of processes "
					      "again, if a rule selects those events.",
					      1, .common = TAKES_SESSION });
	const char *what = err || !*invocation->args ? "" : *invocation->args;
	bool is_clock = strcmp(what, strcmp(*invocation->words, "metadata") == 0 ? "regenerate" :
										   "metadata") == 0;
	if (!err && !is_clock && strcmp(what, "statedump") != 0)
		err = error_usage("write 'weft regenerate metadata' or 'weft regenerate "
				  "statedump'");
	if (!invocation_arrives(invocation, invocation->session_name, &err))
		return err;
	invocation_say(invocation, "%s successfully regenerated for session %s",
		       is_clock ? "Metadata" : "State dump", invocation->session->config.name);
	return is_clock ? session_resample_clock(invocation->session) :
			  session_dump_state(invocation->session);
}
