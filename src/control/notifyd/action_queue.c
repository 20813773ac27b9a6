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
enum { ERRANDS_MAX = 8192, BACKLOG_MAX = 1 << 20 };

static void note_error(struct held_action *action, const char *message)
{
	action->errors++;
	string_set(&action->last_error, message);
}

static void tell_of_dropped(struct listener *listener)
{
	struct text *out = &listener->connection->out;
	if (!listener->dropped || out->length > BACKLOG_MAX)
		return;
	if (listener->json)
		text_printf(out,
			    "{\"time_ns\": %" PRIu64 ", \"name\": \"" LOSS_EVENT
			    "\", \"fields\": {\"count\": %" PRIu64 ", \"cause\": "
			    "\"buffer_full\"}}\n",
			    clock_ns(CLOCK_MONOTONIC), listener->dropped);
	else
		text_printf(out, LOSS_EVENT " count=%" PRIu64 " cause=buffer_full\n",
			    listener->dropped);
	listener->dropped = 0;
}

void errands_notify(struct hub *hub, const char *trigger, const struct text *line,
		    const struct text *json)
{
	for (size_t i = 0; i < hub->listener_count; i++) {
		struct listener *listener = hub->listeners[i];
		struct text *out = &listener->connection->out;
		if (trigger && listener->names.count && !strings_have(&listener->names, trigger))
			continue;
		tell_of_dropped(listener);
		hub->has_news = true;
		if (out->length > BACKLOG_MAX) {
			listener->dropped++;
			continue;
		}
		if (trigger && !listener->json)
			text_printf(out, "%s: ", trigger);
		text_add(out, listener->json ? json->data : line->data,
			 listener->json ? json->length : line->length);
	}
}

void errands_add(struct hub *hub, struct held_trigger *trigger, uint64_t time,
		 const struct text *line, const struct text *json)
{
	trigger->hits++;
	bool follows = false;
	for (size_t i = 0; i < trigger->config.action_count; i++) {
		enum action_kind kind = trigger->config.actions[i].kind;
		// An event is counted where it happens.
		if ((kind == ACT_INCREMENT && trigger->config.condition == CONDITION_EVENT) ||
		    !trigger_fires(&trigger->actions[i].policy, time))
			continue;
		if (kind == ACT_NOTIFY && !follows) {
			errands_notify(hub, trigger->config.name, line, json);
			continue;
		}
		if (trigger->errand_count == ERRANDS_MAX) {
			note_error(&trigger->actions[i], "too many actions were waiting");
			continue;
		}
		struct errand *errand = xcalloc(1, sizeof(*errand));
		const char *session = trigger->config.actions[i].subject.session;
		*errand = (struct errand){ trigger->id, trigger->hits, i,
					   session ? text_hash(session) : 0, .call.fd = -1 };
		text_add(&errand->line, line->data, kind == ACT_NOTIFY ? line->length : 0);
		text_add(&errand->json, json->data, kind == ACT_NOTIFY ? json->length : 0);
		*(hub->first ? &hub->last->next : &hub->first) = errand;
		hub->last = errand;
		trigger->errand_count++;
		follows = true;
	}
}

static struct error *begin_call(struct call *call, const struct action_config *action)
{
	static char *const verbs[] = { [ACT_START] = "start",
				       [ACT_STOP] = "stop",
				       [ACT_ROTATE] = "rotate",
				       [ACT_SNAPSHOT] = "snapshot" };
	const struct snapshot_output *snapshot = &action->snapshot;
	scoped_free char *key = action->key ? key_expand(action->key, NULL) : NULL;
	scoped_free char *size = xasprintf("--max-size=%" PRIu64, snapshot->max_size);
	scoped_free char *name = xasprintf("--name=%s", snapshot->name ? snapshot->name : "");
	char *words[8] = { key ? SESSION_INCREMENT : SESSION_QUIETLY,
			   key ? action->subject.channel : verbs[action->kind] },
	     **next = words + 2;
	char *const more[] = { key, action->kind == ACT_SNAPSHOT ? "record" : NULL,
			       snapshot->max_size ? size : NULL, snapshot->name ? name : NULL,
			       snapshot->path };
	for (size_t i = 0; i < COUNT_OF(more); i++)
		if (more[i])
			*next++ = more[i];
	return call_begin(call, action->subject.session, "/", words);
}

/* Removes the one after another, which is NULL for the first. */
static void drop_next(struct hub *hub, struct errand *before)
{
	struct errand **link = before ? &before->next : &hub->first, *errand = *link;
	*link = errand->next;
	hub->last = errand->next ? hub->last : before;
	if (errand->deadline)
		map_take(&hub->calls, errand->session);
	text_destroy(&errand->line);
	text_destroy(&errand->json);
	call_destroy(&errand->call);
	free(errand);
}

/* False while its session has yet to answer. */
static bool run(struct hub *hub, struct held_trigger *trigger, struct errand *errand)
{
	const struct action_config *action = &trigger->config.actions[errand->action];
	if (action->kind == ACT_NOTIFY) {
		errands_notify(hub, trigger->config.name, &errand->line, &errand->json);
		return true;
	}
	struct error *err = NULL;
	if (!errand->deadline && !(err = begin_call(&errand->call, action))) {
		server_watch(&hub->daemon->server, errand->call.fd);
		errand->deadline = clock_ns(CLOCK_MONOTONIC) + CALL_PATIENCE;
		map_put(&hub->calls, errand->session, errand);
	}
	scoped(reply_destroy) struct reply reply = { 0 };
	if (!err && !call_work(&errand->call, &reply, &err)) {
		if (clock_ns(CLOCK_MONOTONIC) < errand->deadline)
			return false;
		err = error_new("the session did not answer");
	}
	// As in LTTng, an action on a session that is not there does nothing.
	if (err ? err->code != ENOENT : reply.status == EXIT_FAILURE)
		note_error(&trigger->actions[errand->action],
			   err ? err->message : text_string(&reply.messages));
	error_destroy(err);
	return true;
}

/* A hit's errands lie together, so it is enough to look at the one before. */
static bool must_wait(const struct hub *hub, const struct errand *before,
		      const struct errand *errand)
{
	return (before && before->trigger == errand->trigger && before->hit == errand->hit) ||
	       (!errand->deadline && map_get(&hub->calls, errand->session));
}

uint64_t errands_work(struct hub *hub)
{
	for (size_t i = 0; i < hub->listener_count; i++) {
		hub->has_news |= hub->listeners[i]->dropped &&
				 !hub->listeners[i]->connection->out.length;
		tell_of_dropped(hub->listeners[i]);
	}
	uint64_t next = UINT64_MAX;
	for (struct errand *before = NULL, *errand;
	     (errand = before ? before->next : hub->first);) {
		bool waits = must_wait(hub, before, errand);
		struct held_trigger *trigger = waits ? NULL : hub_find(hub, errand->trigger);
		if (waits || (trigger && !run(hub, trigger, errand))) {
			next = waits ? next : MIN(next, errand->deadline);
			before = errand;
			continue;
		}
		if (trigger)
			trigger->errand_count--;
		// An earlier one may have been waiting for the same session.
		bool frees_session = errand->deadline;
		drop_next(hub, before);
		before = frees_session ? NULL : before;
	}
	return next;
}

void errands_destroy(struct hub *hub)
{
	while (hub->first)
		drop_next(hub, NULL);
	map_destroy(&hub->calls, NULL);
}
