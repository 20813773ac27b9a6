/* Copies an event, so that it stays valid after its decoder has moved on to the next event. */
#pragma once

#include "ctf/read/decoder.h"

/*
 * Copies `event`, with its fields and contexts, into `storage`, replacing what was there. Returns
 * the copy, which is valid until `storage` changes.
 */
const struct event *event_copy(struct text *storage, const struct event *event);
