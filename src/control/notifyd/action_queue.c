/*
 * Carries out triggers' actions, without ever waiting for a session. Those of one hit go in order,
 * and a session gets one at a time, so one that is stalled holds up only the hits that act on it.
 */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "control/notifyd/notifyd.h"
#include "control/notifyd/notifyd_state.h"

#define CALL_PATIENCE (60 * NS_PER_S)

/* For each trigger, and for each listener. */
enum { PENDING_ACTIONS_MAX = 8192, BACKLOG_MAX = 1 << 20 };

static void note_error(struct action *action, const char *message)
{
	action->errors++;
	string_set(&action->last_error, message);
}

static void tell_of_dropped(struct subscriber *subscriber)
{
	struct text *out = &subscriber->connection->out;
	if (!subscriber->dropped || out->length > BACKLOG_MAX)
		return;
	if (subscriber->json) {
		struct document document = { out, .format = DOCUMENT_JSON };
		document_open_object(&document, NULL);
		document_unsigned(&document, "time_ns", clock_ns(CLOCK_MONOTONIC));
		print_loss_members(&document, subscriber->dropped, LOSS_BUFFER_FULL);
		document_close(&document);
	} else {
		text_printf(out, LOSS_EVENT " count=%" PRIu64 " cause=buffer_full\n",
			    subscriber->dropped);
	}
	subscriber->dropped = 0;
}

void action_queue_notify(struct notifyd *notifyd, const char *trigger, const struct text *line,
			 const struct text *json)
{
	for (size_t i = 0; i < notifyd->subscriber_count; i++) {
		struct subscriber *subscriber = notifyd->subscribers[i];
		struct text *out = &subscriber->connection->out;
		if (trigger && subscriber->names.count &&
		    !strings_have(&subscriber->names, trigger))
			continue;
		tell_of_dropped(subscriber);
		notifyd->has_news = true;
		if (out->length > BACKLOG_MAX) {
			subscriber->dropped++;
			continue;
		}
		if (trigger && !subscriber->json)
			text_printf(out, "%s: ", trigger);
		text_add(out, subscriber->json ? json->data : line->data,
			 subscriber->json ? json->length : line->length);
	}
}

void action_queue_add(struct notifyd *notifyd, struct held_trigger *trigger, uint64_t time,
		      const struct text *line, const struct text *json)
{
	if (!rate_policy_passes(&trigger->config.base.policy, time))
		return;
	bool follows = false;
	for (size_t i = 0; i < trigger->config.base.action_count; i++) {
		enum action_kind kind = trigger->config.base.actions[i].kind;
		// An event is counted where it happens.
		if ((kind == ACTION_INCREMENT && trigger->config.condition == CONDITION_EVENT) ||
		    !rate_policy_passes(&trigger->config.base.actions[i].policy, time))
			continue;
		if (kind == ACTION_NOTIFY && !follows) {
			action_queue_notify(notifyd, trigger->config.base.name, line, json);
			continue;
		}
		if (trigger->pending_action_count == PENDING_ACTIONS_MAX) {
			note_error(&trigger->config.base.actions[i], "too many actions were "
								     "waiting");
			continue;
		}
		struct pending_action *pending = xcalloc(1, sizeof(*pending));
		const char *session = trigger->config.base.actions[i].target.session;
		*pending = (struct pending_action){ trigger->id, trigger->config.base.policy.hits,
						    i, session ? text_hash(session) : 0,
						    .call.fd = -1 };
		text_add(&pending->line, line->data, kind == ACTION_NOTIFY ? line->length : 0);
		text_add(&pending->json, json->data, kind == ACTION_NOTIFY ? json->length : 0);
		*(notifyd->first ? &notifyd->last->next : &notifyd->first) = pending;
		notifyd->last = pending;
		trigger->pending_action_count++;
		follows = true;
	}
}

static struct error *begin_call(struct call *call, const struct action *action)
{
	static char *const verbs[] = { [ACTION_START] = "start",
				       [ACTION_STOP] = "stop",
				       [ACTION_ROTATE] = "rotate",
				       [ACTION_SNAPSHOT] = "snapshot" };
	const struct snapshot_output *snapshot = &action->snapshot;
	scoped_free char *key = action->key ? map_key_expand(action->key, NULL) : NULL;
	scoped_free char *size = xasprintf("--max-size=%" PRIu64, snapshot->max_size);
	scoped_free char *name = xasprintf("--name=%s", snapshot->name ? snapshot->name : "");
	char *words[8] = { key ? SESSION_INCREMENT : SESSION_QUIETLY,
			   key ? action->target.channel : verbs[action->kind] },
	     **next = words + 2;
	char *const more[] = { key, action->kind == ACTION_SNAPSHOT ? "record" : NULL,
			       snapshot->max_size ? size : NULL, snapshot->name ? name : NULL,
			       snapshot->path };
	for (size_t i = 0; i < COUNT_OF(more); i++)
		if (more[i])
			*next++ = more[i];
	return call_begin(call, action->target.session, "/", words);
}

/* Removes the one after another, which is NULL for the first. */
static void drop_next(struct notifyd *notifyd, struct pending_action *before)
{
	struct pending_action **link = before ? &before->next : &notifyd->first, *pending = *link;
	*link = pending->next;
	notifyd->last = pending->next ? notifyd->last : before;
	if (pending->deadline)
		map_take(&notifyd->calls, pending->session);
	text_destroy(&pending->line);
	text_destroy(&pending->json);
	call_destroy(&pending->call);
	free(pending);
}

/* False while its session has yet to answer. */
static bool run(struct notifyd *notifyd, struct held_trigger *trigger,
		struct pending_action *pending)
{
	const struct action *action = &trigger->config.base.actions[pending->action];
	if (action->kind == ACTION_NOTIFY) {
		action_queue_notify(notifyd, trigger->config.base.name, &pending->line,
				    &pending->json);
		return true;
	}
	struct error *err = NULL;
	if (!pending->deadline && !(err = begin_call(&pending->call, action))) {
		server_watch(&notifyd->daemon->server, pending->call.fd);
		pending->deadline = clock_ns(CLOCK_MONOTONIC) + CALL_PATIENCE;
		map_put(&notifyd->calls, pending->session, pending);
	}
	scoped(reply_destroy) struct reply reply = { 0 };
	if (!err && !call_work(&pending->call, &reply, &err)) {
		if (clock_ns(CLOCK_MONOTONIC) < pending->deadline)
			return false;
		err = error_new("the session did not answer");
	}
	// As in LTTng, an action on a session that is not there does nothing.
	if (err ? err->code != ENOENT : reply.status == EXIT_FAILURE)
		note_error(&trigger->config.base.actions[pending->action],
			   err ? err->message : text_string(&reply.messages));
	error_destroy(err);
	return true;
}

/* A hit's errands lie together, so it is enough to look at the one before. */
static bool must_wait(const struct notifyd *notifyd, const struct pending_action *before,
		      const struct pending_action *pending)
{
	return (before && before->trigger == pending->trigger && before->hit == pending->hit) ||
	       (!pending->deadline && map_get(&notifyd->calls, pending->session));
}

uint64_t action_queue_work(struct notifyd *notifyd)
{
	for (size_t i = 0; i < notifyd->subscriber_count; i++) {
		notifyd->has_news |= notifyd->subscribers[i]->dropped &&
				     !notifyd->subscribers[i]->connection->out.length;
		tell_of_dropped(notifyd->subscribers[i]);
	}
	uint64_t next = UINT64_MAX;
	for (struct pending_action *before = NULL, *pending;
	     (pending = before ? before->next : notifyd->first);) {
		bool waits = must_wait(notifyd, before, pending);
		struct held_trigger *trigger = waits ? NULL :
						       notifyd_find(notifyd, pending->trigger);
		if (waits || (trigger && !run(notifyd, trigger, pending))) {
			next = waits ? next : MIN(next, pending->deadline);
			before = pending;
			continue;
		}
		if (trigger)
			trigger->pending_action_count--;
		// An earlier one may have been waiting for the same session.
		bool frees_session = pending->deadline;
		drop_next(notifyd, before);
		before = frees_session ? NULL : before;
	}
	return next;
}

void action_queue_destroy(struct notifyd *notifyd)
{
	while (notifyd->first)
		drop_next(notifyd, NULL);
	map_destroy(&notifyd->calls, NULL);
}
