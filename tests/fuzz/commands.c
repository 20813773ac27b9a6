/*
 * A control socket, from both ends: the input is a request, and then a reply. A request may change
 * a configuration in memory, but no session runs it. A trigger's words are parsed, as the
 * notification daemon parses them.
 */
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/api/call.h"
#include "control/api/daemon.h"
#include "control/config/recorder_plan.h"
#include "control/config/trigger_store.h"
#include "control/session/config_requests.h"
#include "fuzz.h"

enum { SENT_MAX = 65536 };

/* The kind of the latest request that was decoded, which says how to decode the reply. */
static enum request_kind latest_kind;

static void plan_rule(const struct rule_config *rule, unsigned domains)
{
	struct recorder_plan *plan = recorder_plan_create(RECORDER_RECORDS);
	succeeds(recorder_plan_add_rule(plan, rule, domains, NULL));
	recorder_plan_destroy(plan);
}

static void use_trigger(const struct trigger_config *trigger)
{
	if (trigger->condition == CONDITION_EVENT)
		plan_rule(&trigger->rule, trigger->target.domains);
	for (size_t i = 0; i < trigger->base.action_count; i++)
		if (trigger->base.actions[i].key)
			free(map_key_expand(trigger->base.actions[i].key,
					    fuzz_types(&(size_t){ 0 })[0]));
	scoped(strings_destroy) struct strings sessions = { 0 };
	trigger_config_find_sessions(trigger, &sessions);
}

/* Whatever words `weft add-trigger` accepts must survive being sent, and being stored as a line. */
static void parse_words(const struct trigger_config *sent)
{
	scoped(trigger_config_destroy) struct trigger_config trigger;
	if (!succeeds(trigger_config_from_words(&trigger, sent->base.name, sent->directory,
						&sent->words)))
		return;
	scoped(trigger_config_destroy) struct trigger_config copy;
	codec_copy(trigger_config_codec, &copy, &trigger);
	use_trigger(&copy);
	if (!copy.base.name)
		copy.base.name = xstrdup("trigger0");
	scoped_text struct text line = { 0 };
	trigger_config_to_line(&line, &copy);
	scoped(trigger_config_destroy) struct trigger_config again;
	require(succeeds(trigger_config_from_line(&again, text_string(&line))));
}

static struct error *change_config(const struct control_request *request,
				   struct control_reply *reply)
{
	scoped(session_config_destroy) struct session_config config = { xstrdup("s"),
									.mode = MODE_SNAPSHOT };
	channel_config_add(&config, DOMAIN_APPLICATIONS, "c");
	struct error *err = config_handle_request(&config, request, reply);
	if (err || (err = session_config_check(&config)))
		return err;
	// A session copies its configuration at each change.
	scoped(session_config_destroy) struct session_config copy;
	session_config_copy(&copy, &config);
	for (size_t i = 0; i < copy.channel_count; i++)
		for (size_t j = 0; j < copy.channels[i].rule_count; j++)
			plan_rule(&copy.channels[i].rules[j], DOMAIN_BIT(copy.channels[i].domain));
	return NULL;
}

static struct error *answer(UNUSED struct daemon *daemon, const struct control_request *request,
			    struct control_reply *reply)
{
	latest_kind = request->kind;
	if (request->kind == REQUEST_ADD_TRIGGER)
		parse_words(&request->trigger.config);
	struct error *err = change_config(request, reply);
	// That code is kept for a message that could not be decoded, which fuzz() looks for.
	return error_has_code(err, CONTROL_BAD_MESSAGE) ? error_with_code(err, CONTROL_INVALID) :
							  err;
}

/* Returns the code of the reply's error, or 0. It closes `fd`. */
static int take_reply(int fd, enum request_kind kind)
{
	scoped(control_call_destroy) struct control_call call = { .fd = fd, .kind = kind };
	scoped(control_reply_destroy) struct control_reply reply;
	struct error *err = NULL;
	int code = !control_call_poll(&call, &reply, &err) ? CONTROL_TIMED_OUT :
		   err					   ? err->code :
							     0;
	succeeds(err);
	return code;
}

void fuzz(const char *data, size_t size)
{
	static struct daemon daemon = { .signal_fd = -1, .answer = answer };
	if (!daemon.server.listener_count) {
		fuzz_directory();
		require(succeeds(endpoint_claim("s", &daemon.endpoint)) &&
			succeeds(daemon_listen(&daemon)));
	}
	struct cursor input = cursor_over(data, MIN(size, SENT_MAX)), request = fuzz_part(&input);

	// The request goes in two pieces, so that the server also meets half a message.
	latest_kind = REQUEST_KINDS;
	int fd = endpoint_connect("s");
	for (size_t piece = cursor_left(&request) / 2, i = 0; i < 2; i++) {
		send(fd, cursor_take(&request, piece), piece, MSG_NOSIGNAL);
		server_work(&daemon.server);
		piece = cursor_left(&request);
	}
	bool is_decoded = latest_kind != REQUEST_KINDS;
	enum request_kind kind = is_decoded ? latest_kind : REQUEST_PING;
	require(take_reply(fd, kind) != CONTROL_BAD_MESSAGE || !is_decoded);
	server_work(&daemon.server);
	require(daemon.server.connection_count == 0);

	int ends[2];
	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
	send(ends[0], input.at, cursor_left(&input), MSG_NOSIGNAL);
	close(ends[0]);
	if (take_reply(ends[1], kind) == 0 && is_decoded)
		fuzz_used();
}
