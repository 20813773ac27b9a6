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
	struct runner runner;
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
		verb_answer(daemon, &background->runner, request->words, request->folder, reply);
	}
}

static void run(struct daemon *daemon, void *config)
{
	struct background background = { .runner = { &daemon->server, daemon->place.fd,
						     .warn = daemon_warn } };
	struct runner *runner = &background.runner;
	daemon->state = &background;
	daemon->answer = answer;
	if (!(background.refusal = trigger_configs_load(&runner->triggers)))
		background.refusal = runner_apply(runner, config);
	uint64_t deadline = background.refusal ? clock_ns(CLOCK_MONOTONIC) + PATIENCE : UINT64_MAX;
	for (uint64_t next = 0; daemon_step(daemon, next) && clock_ns(CLOCK_MONOTONIC) < deadline;)
		next = runner_work(runner);
	scoped_free char *chunk = NULL;
	error_destroy(runner_finish(runner, &chunk));
	daemon_leave(daemon);
	runner_destroy(runner);
	error_destroy(background.refusal);
}

static char *live_address(const struct session_config *config)
{
	char *address = config->live_address ? config->live_address : getenv(LIVE_ADDRESS_VARIABLE);
	return address && *address ? address : LIVE_ADDRESS_DEFAULT;
}

static struct error *offer_live(struct order *order, const struct session_config *config)
{
	scoped_free char *period = xasprintf("%" PRIu64, config->live_timer);
	return order_ask(order, THE_HUB,
			 (char *[]){ HUB_FOLLOW, config->name, config->path, period,
				     live_address(config), NULL },
			 NULL);
}

struct error *session_rehearse(struct order *order, const struct session_config *config,
			       bool starts, const struct strings *vacated)
{
	struct error *err = runner_check(config, starts);
	if (!err && starts && config->path)
		err = folder_check_reuse(config->path, vacated);
	if (!err && config->mode == MODE_LIVE)
		err = order_ask(order, THE_HUB, (char *[]){ HUB_TRY, live_address(config), NULL },
				NULL);
	return err;
}

void hub_revive(struct order *order)
{
	struct error *err = !order->runner && hub_is_missing() ?
				    order_ask(order, THE_HUB, (char *[]){ HUB_WAKE, NULL }, NULL) :
				    NULL;
	if (err)
		order_warn(order, error_context(err, "triggers and live reading do not work"));
}

struct error *session_launch(struct order *order, struct session_config *config)
{
	struct error *err = session_config_check(config);
	if (!err && place_state_of(config->name) == PLACE_DEAD)
		error_destroy(dead_session_remove(config->name));
	if (err || (err = daemon_start(config->name, run, config)) ||
	    (err = order_ask(order, config->name, (char *[]){ READY, NULL }, NULL)))
		return err;
	hub_revive(order);
	if (config->mode == MODE_LIVE && (err = offer_live(order, config)))
		error_destroy(order_ask(order, config->name, (char *[]){ "destroy", NULL }, NULL));
	return err;
}

struct error *dead_session_remove(const char *name)
{
	struct place_claim claim;
	struct error *err = place_claim(name, &claim);
	if (err)
		return err;
	place_release(&claim);
	return recovery_discard(NULL, 0);
}
