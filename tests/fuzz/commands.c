/*
 * The socket of a background process, from both ends: the input is a request, and then a reply.
 * The words of a request are parsed as a trigger's, which have every form, and are never obeyed.
 */
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "control/config/recorder_plan.h"
#include "control/config/trigger_config.h"
#include "control/ipc/endpoint.h"
#include "control/ipc/protocol.h"
#include "fuzz.h"

enum { SENT_MAX = 65536 };

static void use_trigger(struct trigger_config *trigger, struct reply *reply)
{
	if (trigger->condition == CONDITION_EVENT) {
		struct recorder_plan *plan = recorder_plan_create(RECORDER_RECORDS);
		succeeds(recorder_plan_add_rule(plan, &trigger->rule, trigger->target.domains,
						NULL));
		recorder_plan_destroy(plan);
	}
	for (size_t i = 0; i < trigger->base.action_count; i++)
		if (trigger->base.actions[i].key)
			free(map_key_expand(trigger->base.actions[i].key,
					    fuzz_types(&(size_t){ 0 })[0]));

	// The hub stores it as a line, and must be able to read that.
	if (!trigger->base.name)
		trigger->base.name = xstrdup("trigger0");
	trigger_config_to_line(&reply->out, trigger);
	scoped(trigger_config_destroy) struct trigger_config again;
	require(succeeds(trigger_config_from_line(&again, text_string(&reply->out))));
	fuzz_used();
}

static void answer(UNUSED struct request_listener *listener, struct request *request,
		   struct reply *reply)
{
	scoped(trigger_config_destroy) struct trigger_config trigger;
	struct error *err = trigger_config_parse(&trigger, request->directory, request->words + 1);
	if (err)
		reply_fail(reply, err, EXIT_FAILURE);
	else
		use_trigger(&trigger, reply);
}

static void take_reply(int fd)
{
	scoped(call_destroy) struct call call = { .fd = fd };
	scoped(reply_destroy) struct reply reply = { 0 };
	struct error *err = NULL;
	if (!call_work(&call, &reply, &err) || !succeeds(err))
		return;
	require(!reply.messages.length || !reply.messages.data[reply.messages.length - 1]);
}

void fuzz(const char *data, size_t size)
{
	static struct endpoint_claim claim;
	static struct server server;
	static struct request_listener listener = { .answer = answer };
	if (!server.listener_count) {
		fuzz_directory();
		options_forbid_help();
		require(succeeds(endpoint_claim("s", &claim)) && succeeds(server_init(&server)));
		request_listener_init(&listener, claim.socket_fd);
		server_add_listener(&server, &listener.listener);
	}
	struct cursor input = cursor_over(data, MIN(size, SENT_MAX)), request = fuzz_part(&input);

	// In two pieces, so that the server also meets half a message.
	int fd = endpoint_connect("s");
	for (size_t piece = cursor_left(&request) / 2, i = 0; i < 2; i++) {
		send(fd, cursor_take(&request, piece), piece, MSG_NOSIGNAL);
		server_work(&server);
		piece = cursor_left(&request);
	}
	take_reply(fd);
	server_work(&server);
	require(server.connection_count == 0);

	int ends[2];
	require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
	send(ends[0], input.at, cursor_left(&input), MSG_NOSIGNAL);
	close(ends[0]);
	take_reply(ends[1]);
}
