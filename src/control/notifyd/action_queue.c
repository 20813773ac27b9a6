#include "control/notifyd/action_queue.h"

#include <stdlib.h>
#include <sys/param.h>

#include "control/api/call.h"

#define ACTION_TIMEOUT (60 * NS_PER_S)

/* The most actions that one trigger may have in the queue. */
enum { PENDING_ACTIONS_MAX = 8192 };

struct pending_action {
	uint64_t trigger_id;
	uint64_t hit; /* tells the trigger's hits apart */
	size_t action_index;
	/* The entry in the queue's `sessions`, or NULL for a notification. */
	struct string_map_entry *session;
	struct notification notification;
	struct control_call call;
	uint64_t deadline; /* for the session's reply; 0 until the request has been sent */
	struct pending_action *next;
};

static void note_error(struct action *action, const char *message)
{
	action->errors++;
	string_set(&action->last_error, message);
}

void action_queue_add(struct action_queue *queue, struct trigger_entry *trigger, uint64_t time,
		      const struct notification *notification)
{
	struct trigger *base = &trigger->config.base;
	if (!rate_policy_passes(&base->policy, time))
		return;
	bool has_queued = false;
	for (size_t i = 0; i < base->action_count; i++) {
		struct action *action = &base->actions[i];
		// The map channel's own recorder counts events, where they happen.
		if ((action->kind == ACTION_INCREMENT &&
		     trigger->config.condition == CONDITION_EVENT) ||
		    !rate_policy_passes(&action->policy, time))
			continue;
		if (action->kind == ACTION_NOTIFY && !has_queued) {
			subscribers_notify(queue->subscribers, base->name, notification);
			continue;
		}
		if (trigger->pending_action_count == PENDING_ACTIONS_MAX) {
			note_error(action, "too many actions were waiting");
			continue;
		}
		struct pending_action *pending = xcalloc(1, sizeof(*pending));
		*pending =
			(struct pending_action){ trigger->id, base->policy.hits, i, .call.fd = -1 };
		if (action->kind == ACTION_NOTIFY) {
			text_add(&pending->notification.line, notification->line.data,
				 notification->line.length);
			text_add(&pending->notification.json, notification->json.data,
				 notification->json.length);
		} else {
			pending->session = string_map_enter(&queue->sessions,
							    string_key(action->target.session));
		}
		*(queue->first ? &queue->last->next : &queue->first) = pending;
		queue->last = pending;
		trigger->pending_action_count++;
		has_queued = true;
	}
}

static struct error *begin_call(struct control_call *call, const struct action *action)
{
	static const enum request_kind kinds[ACTION_KINDS] = {
		[ACTION_START] = REQUEST_START,		[ACTION_STOP] = REQUEST_STOP,
		[ACTION_ROTATE] = REQUEST_ROTATE,	[ACTION_SNAPSHOT] = REQUEST_SNAPSHOT,
		[ACTION_INCREMENT] = REQUEST_INCREMENT,
	};
	struct control_request request = { kinds[action->kind], .is_unattended = true };
	scoped_free char *key = action->key ? map_key_expand(action->key, NULL) : NULL;
	if (action->kind == ACTION_SNAPSHOT)
		request.snapshot = (struct snapshot_request){ action->snapshot,
							      action->snapshot.max_size != 0 };
	else if (action->kind == ACTION_INCREMENT)
		request.increment = (struct increment_request){ action->target.channel,
								key ? key : action->key };
	return control_call_begin(call, action->target.session, &request);
}

/* Removes the action that follows `before`, or the first action if `before` is NULL. */
static void drop_next(struct action_queue *queue, struct pending_action *before)
{
	struct pending_action **link = before ? &before->next : &queue->first, *pending = *link;
	*link = pending->next;
	queue->last = pending->next ? queue->last : before;
	if (pending->deadline)
		pending->session->value = NULL;
	text_destroy(&pending->notification.line);
	text_destroy(&pending->notification.json);
	control_call_destroy(&pending->call);
	free(pending);
}

/* Starts or continues an action. Returns false while its session has yet to reply. */
static bool advance(struct action_queue *queue, struct trigger *trigger,
		    struct pending_action *pending)
{
	struct action *action = &trigger->actions[pending->action_index];
	if (action->kind == ACTION_NOTIFY) {
		subscribers_notify(queue->subscribers, trigger->name, &pending->notification);
		return true;
	}
	struct error *err = NULL;
	if (!pending->deadline && !(err = begin_call(&pending->call, action))) {
		server_watch(queue->server, pending->call.fd);
		pending->deadline = clock_ns(CLOCK_MONOTONIC) + ACTION_TIMEOUT;
		pending->session->value = pending;
	}
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	if (!err && !control_call_poll(&pending->call, &reply, &err)) {
		if (clock_ns(CLOCK_MONOTONIC) < pending->deadline)
			return false;
		err = error_new("the session did not answer");
	}
	// As in LTTng, it is no error if the session does not exist, or is in that state already.
	if (err && !error_has_code(err, CONTROL_NO_SESSION) &&
	    !error_has_code(err, CONTROL_ALREADY_STARTED) &&
	    !error_has_code(err, CONTROL_ALREADY_STOPPED))
		note_error(action, err->message);
	error_destroy(err);
	return true;
}

/* The actions of one hit are adjacent in the queue, so it is enough to look at the one before. */
static bool must_wait(const struct pending_action *before, const struct pending_action *pending)
{
	return (before && before->trigger_id == pending->trigger_id &&
		before->hit == pending->hit) ||
	       (!pending->deadline && pending->session && pending->session->value);
}

uint64_t action_queue_work(struct action_queue *queue)
{
	uint64_t next = UINT64_MAX;
	for (struct pending_action *before = NULL, *pending;
	     (pending = before ? before->next : queue->first);) {
		bool waits = must_wait(before, pending);
		struct trigger_entry *trigger =
			waits ? NULL : trigger_table_find_id(queue->triggers, pending->trigger_id);
		if (waits || (trigger && !advance(queue, &trigger->config.base, pending))) {
			next = waits ? next : MIN(next, pending->deadline);
			before = pending;
			continue;
		}
		if (trigger)
			trigger->pending_action_count--;
		// An earlier action may have been waiting for the same session, so start again.
		bool frees_session = pending->deadline;
		drop_next(queue, before);
		before = frees_session ? NULL : before;
	}
	// The map cannot drop single keys, so it would otherwise keep every name for ever.
	if (!queue->first)
		string_map_destroy(&queue->sessions, NULL);
	return next;
}

void action_queue_destroy(struct action_queue *queue)
{
	while (queue->first)
		drop_next(queue, NULL);
	string_map_destroy(&queue->sessions, NULL);
}
