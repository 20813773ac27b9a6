#include "control/session/requests.h"

#include <inttypes.h>
#include <unistd.h>

#include "control/api/error_code.h"
#include "control/session/config_requests.h"
#include "control/session/snapshot.h"
#include "rule/rule_check.h"

/* What a handler works on. */
struct exchange {
	struct session *session;
	const struct control_request *request;
	struct control_reply *reply;
};

static struct error *ping(const struct exchange *exchange UNUSED)
{
	return NULL;
}

static struct error *describe(const struct exchange *exchange)
{
	const struct session *session = exchange->session;
	struct totals totals = session_totals(session);
	struct session_info *info = &exchange->reply->session;
	*info = (struct session_info){
		.is_started = session->channels.is_started, getpid(), totals.events, totals.all_lost
	};
	session_config_copy(&info->config, &session->config);
	for (size_t i = 0; i < info->config.channel_count; i++) {
		const struct channel_config *channel = &info->config.channels[i];
		*array_push(info->discarded, info->discarded_count) =
			channel_discarded(channel_set_find(&session->channels, channel->domain,
							   channel->name, false));
	}
	return NULL;
}

static void warn_of_losses(const struct exchange *exchange)
{
	struct session *session = exchange->session;
	session->has_reported_losses = !exchange->request->is_unattended;
	struct totals totals = session_totals(session);
	for (int loss = 0; loss < LOSS_COUNT; loss++) {
		uint64_t count = totals.lost[loss];
		if (!count)
			continue;
		const struct loss_cause *cause = loss_cause(loss);
		struct error *warning = error_new("session '%s' has lost %s event%s because %s "
						  "(%s)",
						  session->config.name, count_format(count).text,
						  plural(count), cause->reason, cause->name);
		// Scripts look for LTTng's "N events were discarded".
		if (loss == LOSS_BUFFER_FULL)
			warning = error_advise(warning,
					       "%" PRIu64 " events were discarded, so raise the "
					       "channel's --subbuf-size, or select "
					       "fewer events",
					       count);
		else
			warning = error_advise(warning, "%s", cause->remedy);
		control_reply_warn(exchange->reply, warning);
	}
	if (totals.truncated || totals.unreadable)
		control_reply_warn(exchange->reply,
				   error_new("%s events were cut to fit, and %s had a field that "
					     "could not be read",
					     count_format(totals.truncated).text,
					     count_format(totals.unreadable).text));
	if (totals.stacks || totals.unnamed)
		control_reply_warn(
			exchange->reply,
			error_new("the recorder was too late to unwind %s stack%s, and to learn "
				  "the names of %s thread%s",
				  count_format(totals.stacks).text, plural(totals.stacks),
				  count_format(totals.unnamed).text, plural(totals.unnamed)));
}

/*
 * Warns of filters that do not fit the event types in the trace, such as one with a misspelt field.
 */
static void warn_of_filters(const struct exchange *exchange)
{
	const struct session *session = exchange->session;
	scoped_free char *path =
		xasprintf("%s/ust", session->config.path ? session->config.path : "/dev/null");
	struct reader *reader = reader_create(NULL, NULL);
	size_t count = 0;
	const struct event_type *const *types = NULL;
	for (size_t i = 0; i < session->channels.count; i++) {
		const struct channel *channel = session->channels.items[i];
		const struct rules *rules = &channel->plan->options.rules;
		if (channel->is_map || channel->instance.retired_at ||
		    channel->domain != DOMAIN_APPLICATIONS || !rules_have_filters(rules))
			continue;
		if (!types) {
			error_destroy(reader_add(reader, path));
			types = reader_types(reader, &count);
		}
		struct error *flaw = rules_check_filters(rules, types, count,
							 !event_types_have_unwritten(types, count));
		if (flaw)
			control_reply_warn(exchange->reply, flaw);
	}
	reader_destroy(reader);
}

static struct error *start(const struct exchange *exchange)
{
	if (exchange->session->channels.is_started)
		return control_error(CONTROL_ALREADY_STARTED,
				     "Tracing already started for session %s",
				     exchange->session->config.name);
	return session_start(exchange->session);
}

static struct error *stop(const struct exchange *exchange)
{
	if (!exchange->session->channels.is_started)
		return control_error(CONTROL_ALREADY_STOPPED,
				     "Tracing already stopped for session %s",
				     exchange->session->config.name);
	struct error *err = session_stop(exchange->session);
	warn_of_losses(exchange);
	warn_of_filters(exchange);
	return err;
}

static struct error *destroy(const struct exchange *exchange)
{
	struct session *session = exchange->session;
	uint64_t lost = session_totals(session).all_lost;
	struct error *err = session_finish(session, &exchange->reply->path);
	if (!session->has_reported_losses || session_totals(session).all_lost != lost)
		warn_of_losses(exchange);
	return err ? error_context(err, "session '%s' has ended, but", session->config.name) : NULL;
}

static struct error *clear(const struct exchange *exchange)
{
	return session_clear(exchange->session);
}

static struct error *rotate(const struct exchange *exchange)
{
	return rotation_rotate(&exchange->session->rotation, &exchange->reply->path);
}

static struct error *resample_clock(const struct exchange *exchange)
{
	return session_resample_clock(exchange->session);
}

static struct error *dump_state(const struct exchange *exchange)
{
	return session_dump_state(exchange->session);
}

static struct error *snapshot(const struct exchange *exchange)
{
	struct session *session = exchange->session;
	// A snapshot that has a directory of its own takes nothing from the session's output.
	struct snapshot_output output = { 0 };
	if (!exchange->request->snapshot.output.path)
		codec_copy(snapshot_output_codec, &output, &session->config.snapshots);
	struct error *err = snapshot_output_override(&output, &exchange->request->snapshot);
	if (!err)
		err = snapshot_record(&session->channels, &output, &session->next_snapshot,
				      &exchange->reply->path);
	snapshot_output_codec(CODEC_FREER, &output);
	return err;
}

static struct error *get_snapshot_output(const struct exchange *exchange)
{
	const struct session_config *config = &exchange->session->config;
	codec_copy(snapshot_output_codec, &exchange->reply->output, &config->snapshots);
	return check_takes_snapshots(config);
}

static struct error *read_maps(const struct exchange *exchange)
{
	struct channel_set *channels = &exchange->session->channels;
	map_counts_read(&channels->map_counts, channels->config, channels->items, channels->count,
			&exchange->reply->maps);
	return NULL;
}

/* Does nothing if the session is stopped, or has no such map channel. */
static struct error *increment(const struct exchange *exchange)
{
	struct channel_set *channels = &exchange->session->channels;
	const struct increment_request *request = &exchange->request->increment;
	const struct map_config *map =
		map_config_find(channels->config, DOMAIN_APPLICATIONS, request->map);
	if (map && channels->is_started)
		map_counts_increment(&channels->map_counts, channels->config, map, request->key);
	return NULL;
}

static struct error *reload_triggers(const struct exchange *exchange)
{
	return session_reload_triggers(exchange->session);
}

/* The requests that change the configuration are in `config_changes` instead. */
static struct error *(*const handlers[REQUEST_KINDS])(const struct exchange *exchange) = {
	[REQUEST_PING] = ping,
	[REQUEST_DESCRIBE] = describe,
	[REQUEST_START] = start,
	[REQUEST_STOP] = stop,
	[REQUEST_DESTROY] = destroy,
	[REQUEST_CLEAR] = clear,
	[REQUEST_ROTATE] = rotate,
	[REQUEST_RESAMPLE_CLOCK] = resample_clock,
	[REQUEST_DUMP_STATE] = dump_state,
	[REQUEST_SNAPSHOT] = snapshot,
	[REQUEST_GET_SNAPSHOT_OUTPUT] = get_snapshot_output,
	[REQUEST_READ_MAPS] = read_maps,
	[REQUEST_INCREMENT] = increment,
	[REQUEST_RELOAD_TRIGGERS] = reload_triggers,
};

struct error *session_handle_request(struct session *session, const struct control_request *request,
				     struct control_reply *reply)
{
	if (handlers[request->kind])
		return handlers[request->kind](&(struct exchange){ session, request, reply });
	if (!config_changes[request->kind])
		return control_error(CONTROL_BAD_MESSAGE, "that request is not for a session");
	scoped(session_config_destroy) struct session_config draft;
	session_config_copy(&draft, &session->config);
	struct error *err = config_changes[request->kind](&draft, request, reply);
	return err ? err : session_apply(session, &draft);
}
