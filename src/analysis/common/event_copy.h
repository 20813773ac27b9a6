/* A copy of an event that outlives its decoder's next step. */
#pragma once

#include "ctf/read/decoder.h"

/* Replaces what the storage holds. The copy is valid until the storage changes. */
const struct event *event_copy(struct text *storage, const struct event *event);
