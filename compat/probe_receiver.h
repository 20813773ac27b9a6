/* Takes the fields of an event from a provider's probe, and emits it. */
#pragma once

#include "compat/event_translation.h"

struct receiver {
	union { /* first, so that they lead here */
		struct ust_notifier notifier;
		struct ust_recorder recorder;
	};
	struct ust_target target; /* the probe's data */
	struct translation translation;
};

void receiver_init(struct receiver *receiver, const char *provider, const struct ust_event *event);
