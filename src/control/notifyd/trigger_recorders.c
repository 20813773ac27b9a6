/* The hub's sessions, which notify it of the events that triggers are for. */
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "control/notifyd/notifyd_state.h"

#define RING_SIZE MIB
/* For a writer that had looked at the rules just before another took over. */
#define RETIREMENT NS_PER_S

/* Each has its buffers, and its programs in the kernel. */
enum { RETIRED_MAX = 2 };

static void take_hit(void *argument, size_t index, const struct event *event, struct text *line,
		     struct text *json)
{
	const struct lookout *lookout = argument;
	struct held_trigger *trigger = event->type ? hub_find(lookout->hub, lookout->ids[index]) :
						     NULL;
	if (trigger) {
		errands_add(lookout->hub, trigger, event->time, line, json);
	} else if (!event->type) {
		lookout->hub->lost += event->lost;
		errands_notify(lookout->hub, NULL, line, json);
	}
}

static void lookout_destroy(struct lookout *lookout)
{
	if (lookout->session) {
		session_stop(lookout->session);
		error_destroy(session_finish(lookout->session, true));
		reactor_finish(lookout->reactor, NULL);
	}
	reactor_destroy(lookout->reactor);
	session_destroy(lookout->session);
	triggers_destroy(&lookout->triggers);
	plan_destroy(lookout->plan);
	free(lookout->ids);
	free(lookout);
}

static struct error *add_trigger(struct lookout *lookout, const struct held_trigger *held)
{
	const struct trigger_config *config = &held->config;
	size_t count = lookout->triggers.count;
	*array_push(lookout->ids, count) = held->id;
	struct trigger *trigger = array_push(lookout->triggers.items, lookout->triggers.count);
	trigger->name = plan_keep(lookout->plan, config->name);
	struct error *err =
		plan_add_rule(lookout->plan, &config->rule, config->subject.domains, NULL);
	for (size_t i = 0; i < config->captures.count && !err; i++)
		err = formulas_add(&trigger->captures, config->captures.items[i]);
	return err;
}

static struct error *lookout_open(struct lookout *lookout, const struct lookout *old)
{
	struct session_options *options = &lookout->plan->options;
	// Captures are worked out here, and so is which trigger an event is for.
	options->contexts.set |= triggers_contexts(&lookout->triggers) |
				 rules_contexts(&options->rules);
	options->buffer_size = RING_SIZE;
	session_name_predecessor(options, old ? old->session : NULL);
	struct reader *reader = options->output.reader;
	struct error *err =
		reactor_create(&(struct reactor_options){ &options->rules,
							  &lookout->triggers,
							  reader,
							  { reader, .stacks.reader = reader },
							  .shows_hits = true,
							  .on_hit = take_hit,
							  .argument = lookout },
			       &lookout->reactor);
	if (err || (err = session_create(options, geteuid(), daemon_warn, &lookout->session)))
		return err;
	server_watch(&lookout->hub->daemon->server, session_fd(lookout->session));
	session_work(lookout->session);
	if (old)
		session_take_over(lookout->session, old->session);
	else
		session_pause(lookout->session, false);
	return NULL;
}

static void drop_first(struct hub *hub)
{
	lookout_destroy(*hub->lookouts);
	memmove(hub->lookouts, hub->lookouts + 1, --hub->lookout_count * sizeof(struct lookout *));
}

struct error *lookouts_renew(struct hub *hub)
{
	struct lookout *old = hub->lookout_count ? hub->lookouts[hub->lookout_count - 1] : NULL,
		       *lookout = xcalloc(1, sizeof(*lookout));
	old = old && !old->retired_at ? old : NULL;
	*lookout = (struct lookout){ hub, .plan = plan_create(ACTION_NOTIFY) };
	struct error *err = NULL;
	for (const struct held_trigger *held = hub->triggers;
	     !err && held < hub->triggers + hub->trigger_count; held++)
		if (held->config.condition == CONDITION_EVENT &&
		    trigger_config_needs_hub(&held->config))
			err = add_trigger(lookout, held);
	bool is_same = old && lookout->ids && old->triggers.count == lookout->triggers.count &&
		       memcmp(old->ids, lookout->ids, old->triggers.count * sizeof(*old->ids)) == 0;
	if (!err && !is_same && !(err = plan_settle(lookout->plan, error_destroy)) &&
	    !plan_is_empty(lookout->plan))
		err = lookout_open(lookout, old);
	if (lookout->session)
		*array_push(hub->lookouts, hub->lookout_count) = lookout;
	else
		lookout_destroy(lookout);
	if (err || is_same || !old)
		return err;
	session_retire(old->session);
	old->retired_at = clock_ns(CLOCK_MONOTONIC);
	while (hub->lookout_count > 1 + RETIRED_MAX)
		drop_first(hub);
	return NULL;
}

struct error *lookouts_check(const struct trigger_config *trigger)
{
	if (trigger->condition != CONDITION_EVENT)
		return NULL;
	struct plan *plan = plan_create(ACTION_NOTIFY);
	struct rule_config rule = trigger->rule;
	rule.is_new = true;
	struct error *err = plan_add_rule(plan, &rule, trigger->subject.domains, NULL);
	err = err ? err : plan_settle(plan, daemon_warn);
	plan_destroy(plan);
	return err;
}

uint64_t lookouts_work(struct hub *hub)
{
	while (hub->lookout_count && (*hub->lookouts)->retired_at &&
	       clock_ns(CLOCK_MONOTONIC) >= (*hub->lookouts)->retired_at + RETIREMENT)
		drop_first(hub);
	uint64_t next = UINT64_MAX;
	for (size_t i = 0; i < hub->lookout_count; i++) {
		struct lookout *lookout = hub->lookouts[i];
		uint64_t drain = session_work(lookout->session),
			 react = reactor_work(lookout->reactor, lookout->session, NULL);
		next = MIN(next, MIN(drain, react));
	}
	return next;
}

void lookouts_destroy(struct hub *hub)
{
	while (hub->lookout_count)
		drop_first(hub);
	free(hub->lookouts);
}
