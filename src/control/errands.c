/* Carries out triggers' actions, one at a time and in order, without ever waiting for a session. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "control/hub.h"
#include "control/hub_state.h"

#define CALL_PATIENCE (60 * NS_PER_S)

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
	for (size_t i = 0; i < trigger->config.action_count; i++) {
		enum action_kind kind = trigger->config.actions[i].kind;
		// An event is counted where it happens.
		if ((kind == ACT_INCREMENT && trigger->config.condition == CONDITION_EVENT) ||
		    !trigger_fires(&trigger->actions[i].policy, time))
			continue;
		if (kind == ACT_NOTIFY && !hub->first) {
			errands_notify(hub, trigger->config.name, line, json);
			continue;
		}
		if (hub->errand_count == ERRANDS_MAX) {
			note_error(&trigger->actions[i], "too many actions were waiting");
			continue;
		}
		struct errand *errand = xcalloc(1, sizeof(*errand));
		*errand = (struct errand){ trigger->id, .action = i };
		text_add(&errand->line, line->data, kind == ACT_NOTIFY ? line->length : 0);
		text_add(&errand->json, json->data, kind == ACT_NOTIFY ? json->length : 0);
		*(hub->first ? &hub->last->next : &hub->first) = errand;
		hub->last = errand;
		hub->errand_count++;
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

static void drop_first(struct hub *hub)
{
	struct errand *errand = hub->first;
	hub->first = errand->next;
	hub->errand_count--;
	text_destroy(&errand->line);
	text_destroy(&errand->json);
	free(errand);
	call_destroy(&hub->call);
}

/* False while its session has yet to answer. */
static bool run_first(struct hub *hub, struct held_trigger *trigger)
{
	const struct errand *errand = hub->first;
	const struct action_config *action = &trigger->config.actions[errand->action];
	if (action->kind == ACT_NOTIFY) {
		errands_notify(hub, trigger->config.name, &errand->line, &errand->json);
		return true;
	}
	struct error *err = NULL;
	if (hub->call.fd < 0 && !(err = begin_call(&hub->call, action))) {
		server_watch(&hub->daemon->server, hub->call.fd);
		hub->call_deadline = clock_ns(CLOCK_MONOTONIC) + CALL_PATIENCE;
	}
	scoped(reply_destroy) struct reply reply = { 0 };
	if (!err && !call_work(&hub->call, &reply, &err)) {
		if (clock_ns(CLOCK_MONOTONIC) < hub->call_deadline)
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

uint64_t errands_work(struct hub *hub)
{
	for (size_t i = 0; i < hub->listener_count; i++) {
		hub->has_news |= hub->listeners[i]->dropped &&
				 !hub->listeners[i]->connection->out.length;
		tell_of_dropped(hub->listeners[i]);
	}
	for (; hub->first; drop_first(hub)) {
		struct held_trigger *trigger = hub_find(hub, hub->first->trigger);
		if (trigger && !run_first(hub, trigger))
			return hub->call_deadline;
	}
	return UINT64_MAX;
}

void errands_destroy(struct hub *hub)
{
	while (hub->first)
		drop_first(hub);
}
