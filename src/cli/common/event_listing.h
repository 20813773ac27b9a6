/* An event type, or the contexts, as `weft events` prints them. */
#pragma once

#include "base/text.h"
#include "event/type.h"

struct listed {
	const struct event_type *type;
	const char *object;	     /* that declares it, or NULL */
	uint32_t pid;		     /* that has it loaded, or 0 */
	const char *why_untraceable; /* why it cannot be traced, or NULL */
};

void listing_json(struct text *out, const struct listed *listed);
void listing_text(struct text *out, const struct listed *listed, bool with_fields);
void listing_contexts(struct text *out, bool json);
