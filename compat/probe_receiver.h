/*
 * Receives an event's fields from an LTTng provider's probe, and emits the weft event.
 *
 * To the probe, a receiver looks like one of LTTng's two kinds of consumer. For an event of only
 * numbers it is a notifier, which gets all fields in one call. For any other event it is what LTTng
 * calls a recorder, and copies each field as it comes, since a field may point to a temporary.
 */
#pragma once

#include "compat/event_translation.h"

struct receiver {
	union { /* comes first, so that a pointer to either member is one to the receiver */
		struct ust_notifier notifier;
		struct ust_recorder recorder;
	};
	struct ust_target target; /* the probe's first argument points here */
	struct translation translation;
};

/* Defines the weft event for an LTTng `event`, and makes `receiver` ready for its probe's calls. */
void receiver_init(struct receiver *receiver, const char *provider, const struct ust_event *event);
