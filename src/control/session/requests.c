#include "control/session/requests.h"

#include <inttypes.h>
#include <unistd.h>

#include "control/api/error_code.h"
#include "control/session/config_requests.h"
#include "control/session/snapshot.h"
#include "rule/rule_check.h"

static void describe(const struct session *session, struct session_info *info)
{
	struct totals totals = session_totals(session);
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
}

static void warn_of_losses(const struct session *session, struct control_reply *reply)
{
	struct totals totals = session_totals(session);
	for (int loss = 0; loss < LOSS_COUNT; loss++) {
		uint64_t count = totals.lost[loss];
		if (!count)
			continue;
		const struct loss_cause *cause = loss_cause(loss);
		struct error *warning = error_new(
			"session '%s' has lost %s event%s because %s (%s)", session->config.name,
			count_format(count).text, plural(count), cause->reason, cause->name);
		// Scripts look for LTTng's "N events were discarded".
		if (loss == LOSS_BUFFER_FULL)
			warning = error_advise(warning,
					       "%" PRIu64
					       " events were discarded, so raise the channel's "
					       "--subbuf-size, or select fewer events",
					       count);
		else
			warning = error_advise(warning, "%s", cause->remedy);
		control_reply_warn(reply, warning);
	}
	if (totals.truncated || totals.unreadable)
		control_reply_warn(reply, error_new("%s events were cut to fit, and %s had a field "
						    "that could not be read",
						    count_format(totals.truncated).text,
						    count_format(totals.unreadable).text));
	if (totals.stacks || totals.unnamed)
		control_reply_warn(
			reply,
			error_new("the recorder was too late to unwind %s stack%s, and to learn "
				  "the names of %s thread%s",
				  count_format(totals.stacks).text, plural(totals.stacks),
				  count_format(totals.unnamed).text, plural(totals.unnamed)));
}

/* Warns of filters that do not fit the trace's event types, such as one with a misspelt field. */
static void warn_of_filters(const struct session *session, struct control_reply *reply)
{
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
			control_reply_warn(reply, flaw);
	}
	reader_destroy(reader);
}

static struct error *stop(struct session *session, bool is_unattended, struct control_reply *reply)
{
	if (!session->channels.is_started)
		return control_error(CONTROL_ALREADY_STOPPED,
				     "Tracing already stopped for session %s",
				     session->config.name);
	struct error *err = session_stop(session);
	session->has_reported_losses = !is_unattended;
	warn_of_losses(session, reply);
	warn_of_filters(session, reply);
	return err;
}

static struct error *destroy(struct session *session, struct control_reply *reply)
{
	uint64_t lost = session_totals(session).all_lost;
	struct error *err = session_finish(session, &reply->path);
	if (!session->has_reported_losses || session_totals(session).all_lost != lost)
		warn_of_losses(session, reply);
	return err ? error_context(err, "session '%s' has ended, but", session->config.name) : NULL;
}

static struct error *snapshot(struct session *session, const struct snapshot_request *request,
			      char **ret_path)
{
	// A snapshot that has a directory of its own takes nothing from the session's output.
	struct snapshot_output output = { 0 };
	if (!request->output.path)
		codec_copy(snapshot_output_codec, &output, &session->config.snapshots);
	struct error *err = snapshot_output_override(&output, request);
	if (!err)
		err = snapshot_record(&session->channels, &output, &session->next_snapshot,
				      ret_path);
	snapshot_output_codec(CODEC_FREER, &output);
	return err;
}

/* Does nothing if the session is stopped, or has no such map channel. */
static void increment(struct channel_set *channels, const struct increment_request *request)
{
	const struct map_config *map =
		map_config_find(channels->config, DOMAIN_APPLICATIONS, request->map);
	if (map && channels->is_started)
		map_counts_increment(&channels->map_counts, channels->config, map, request->key);
}

static struct error *change_config(struct session *session, const struct control_request *request,
				   struct control_reply *reply)
{
	scoped(session_config_destroy) struct session_config draft;
	session_config_copy(&draft, &session->config);
	struct error *err = config_handle_request(&draft, request, reply);
	return err ? err : session_apply(session, &draft);
}

struct error *session_handle_request(struct session *session, const struct control_request *request,
				     struct control_reply *reply)
{
	struct channel_set *channels = &session->channels;
	switch (request->kind) {
	case REQUEST_PING:
		return NULL;
	case REQUEST_DESCRIBE:
		describe(session, &reply->session);
		return NULL;
	case REQUEST_START:
		return session_start(session);
	case REQUEST_STOP:
		return stop(session, request->is_unattended, reply);
	case REQUEST_DESTROY:
		return destroy(session, reply);
	case REQUEST_CLEAR:
		return session_clear(session);
	case REQUEST_ROTATE:
		return rotation_rotate(&session->rotation, &reply->path);
	case REQUEST_RESAMPLE_CLOCK:
		return session_resample_clock(session);
	case REQUEST_DUMP_STATE:
		return session_dump_state(session);
	case REQUEST_SNAPSHOT:
		return snapshot(session, &request->snapshot, &reply->path);
	case REQUEST_GET_SNAPSHOT_OUTPUT:
		codec_copy(snapshot_output_codec, &reply->output, &session->config.snapshots);
		return check_takes_snapshots(&session->config);
	case REQUEST_READ_MAPS:
		map_counts_read(&channels->map_counts, channels->config, channels->items,
				channels->count, &reply->maps);
		return NULL;
	case REQUEST_INCREMENT:
		increment(channels, &request->increment);
		return NULL;
	case REQUEST_RELOAD_TRIGGERS:
		return session_reload_triggers(session);
	default:
		return change_config(session, request, reply);
	}
}
