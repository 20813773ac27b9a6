#include "control/notifyd/subscribers.h"

#include <inttypes.h>
#include <stdlib.h>

#include "analysis/format/print.h"
#include "base/document.h"
#include "base/units.h"
#include "event/loss.h"

/* The most bytes that may wait for one subscriber. */
enum { BACKLOG_MAX = 1 << 20 };

struct subscriber {
	struct connection *connection;
	bool json;
	struct strings names;
	uint64_t dropped;
};

void subscribers_add(struct subscribers *subscribers, struct connection *connection,
		     const struct strings *names, bool json)
{
	struct subscriber *subscriber = connection->state = xcalloc(1, sizeof(*subscriber));
	*subscriber = (struct subscriber){ connection, .json = json };
	strings_copy(&subscriber->names, names);
	*array_push(subscribers->items, subscribers->count) = subscriber;
	connection->is_ending = false;
	connection->may_idle = connection->may_lag = true;
}

void subscribers_remove(struct subscribers *subscribers, struct connection *connection)
{
	struct subscriber *subscriber = connection->state;
	if (!subscriber)
		return;
	for (size_t i = 0; i < subscribers->count; i++)
		if (subscribers->items[i] == subscriber)
			subscribers->items[i] = subscribers->items[--subscribers->count];
	strings_destroy(&subscriber->names);
	free(subscriber);
}

static void report_drops(struct subscriber *subscriber)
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

void subscribers_notify(struct subscribers *subscribers, const char *trigger,
			const struct notification *notification)
{
	for (size_t i = 0; i < subscribers->count; i++) {
		struct subscriber *subscriber = subscribers->items[i];
		struct text *out = &subscriber->connection->out;
		if (trigger && subscriber->names.count &&
		    !strings_have(&subscriber->names, trigger))
			continue;
		report_drops(subscriber);
		subscribers->has_output = true;
		if (out->length > BACKLOG_MAX) {
			subscriber->dropped++;
			continue;
		}
		if (trigger && !subscriber->json)
			text_printf(out, "%s: ", trigger);
		const struct text *text = subscriber->json ? &notification->json :
							     &notification->line;
		text_add(out, text->data, text->length);
	}
}

void subscribers_report_drops(struct subscribers *subscribers)
{
	for (size_t i = 0; i < subscribers->count; i++) {
		struct subscriber *subscriber = subscribers->items[i];
		subscribers->has_output |= subscriber->dropped &&
					   !subscriber->connection->out.length;
		report_drops(subscriber);
	}
}

void subscribers_destroy(struct subscribers *subscribers)
{
	free(subscribers->items);
}
