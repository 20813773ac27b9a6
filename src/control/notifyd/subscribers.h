/*
 * The clients, such as `weft listen`, to which the notification daemon sends a line for each
 * notification. The daemon never waits for a client. If one falls too far behind, its notifications
 * are dropped, and it later gets a line that says how many.
 */
#pragma once

#include "base/strings.h"
#include "control/ipc/server.h"

/* A notification in both of the forms that a subscriber can ask for. Each ends with a newline. */
struct notification {
	struct text line;
	struct text json;
};

/* A zeroed list is empty. */
struct subscribers {
	struct subscriber **items;
	size_t count;
	/* Set when a subscriber has been given something to send. The caller clears it. */
	bool has_output;
};

/*
 * Keeps `connection` open, and sends it the notifications of the triggers in `names`. If `names` is
 * empty, it gets those of all triggers.
 */
void subscribers_add(struct subscribers *subscribers, struct connection *connection,
		     const struct strings *names, bool json);
/* Forgets the subscriber of a connection that is closing. It ignores any other connection. */
void subscribers_remove(struct subscribers *subscribers, struct connection *connection);
/* Sends a notification to the subscribers of `trigger`, or to all subscribers if that is NULL. */
void subscribers_notify(struct subscribers *subscribers, const char *trigger,
			const struct notification *notification);
/* Tells each subscriber that has caught up how many notifications it missed. */
void subscribers_report_drops(struct subscribers *subscribers);
/* Frees the list. All of the subscribers' connections must have been closed. */
void subscribers_destroy(struct subscribers *subscribers);
