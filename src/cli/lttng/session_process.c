/* The process of a background session. */
#include <inttypes.h>
#include <stdlib.h>

#include "cli/lttng/subcommands.h"
#include "control/live/live_server.h"
#include "control/notifyd/notifyd.h"
#include "record/recovery.h"
#include "sink/directory.h"

#define READY "ready"

/* For whoever started it to hear why it cannot work. */
#define PATIENCE (5 * NS_PER_S)

struct background {
	struct session session;
	struct error *refusal;
};

static void answer(struct daemon *daemon, struct request *request, struct reply *reply)
{
	struct background *background = daemon->state;
	if (background->refusal) {
		reply_fail(reply, error_new("%s", background->refusal->message), EXIT_FAILURE);
		if (strcmp(*request->words, READY) == 0)
			daemon_end(daemon);
	} else if (strcmp(*request->words, READY) != 0) {
		subcommand_answer(daemon, &background->session, request->words, request->directory,
				  reply);
	}
}

static void run(struct daemon *daemon, void *config)
{
	struct background background = { 0 };
	struct session *session = &background.session;
	session_init(session, &daemon->server, daemon->endpoint.fd, daemon_warn);
	daemon->state = &background;
	daemon->answer = answer;
	if (!(background.refusal = trigger_configs_load(&session->triggers)))
		background.refusal = session_apply(session, config);
	uint64_t deadline = background.refusal ? clock_ns(CLOCK_MONOTONIC) + PATIENCE : UINT64_MAX;
	for (uint64_t next = 0; daemon_step(daemon, next) && clock_ns(CLOCK_MONOTONIC) < deadline;)
		next = session_work(session);
	scoped_free char *chunk = NULL;
	error_destroy(session_finish(session, &chunk));
	daemon_leave(daemon);
	session_destroy(session);
	error_destroy(background.refusal);
}

static char *live_address(const struct session_config *config)
{
	char *address = config->live_address ? config->live_address : getenv(LIVE_ADDRESS_VARIABLE);
	return address && *address ? address : LIVE_ADDRESS_DEFAULT;
}

static struct error *offer_live(struct invocation *invocation, const struct session_config *config)
{
	scoped_free char *period = xasprintf("%" PRIu64, config->live_timer);
	return invocation_ask(invocation, NOTIFYD_ENDPOINT,
			      (char *[]){ NOTIFYD_FOLLOW, config->name, config->path, period,
					  live_address(config), NULL },
			      NULL);
}

struct error *session_rehearse(struct invocation *invocation, const struct session_config *config,
			       bool starts, const struct strings *vacated)
{
	struct error *err = session_check(config, starts);
	if (!err && starts && config->path)
		err = directory_check_reuse(config->path, vacated);
	if (!err && config->mode == MODE_LIVE)
		err = invocation_ask(invocation, NOTIFYD_ENDPOINT,
				     (char *[]){ NOTIFYD_TRY, live_address(config), NULL }, NULL);
	return err;
}

void notifyd_revive(struct invocation *invocation)
{
	struct error *err = !invocation->session && notifyd_is_missing() ?
				    invocation_ask(invocation, NOTIFYD_ENDPOINT,
						   (char *[]){ NOTIFYD_WAKE, NULL }, NULL) :
				    NULL;
	if (err)
		invocation_warn(invocation, error_context(err, "triggers and live reading do not "
							       "work"));
}

struct error *session_launch(struct invocation *invocation, struct session_config *config)
{
	struct error *err = session_config_check(config);
	if (!err && endpoint_state_of(config->name) == ENDPOINT_DEAD)
		error_destroy(dead_session_remove(config->name));
	if (err || (err = daemon_start(config->name, run, config)) ||
	    (err = invocation_ask(invocation, config->name, (char *[]){ READY, NULL }, NULL)))
		return err;
	notifyd_revive(invocation);
	if (config->mode == MODE_LIVE && (err = offer_live(invocation, config)))
		error_destroy(invocation_ask(invocation, config->name,
					     (char *[]){ "destroy", NULL }, NULL));
	return err;
}

struct error *dead_session_remove(const char *name)
{
	struct endpoint_claim claim;
	struct error *err = endpoint_claim(name, &claim);
	if (err)
		return err;
	endpoint_remove(&claim);
	return recovery_discard(NULL, 0);
}
