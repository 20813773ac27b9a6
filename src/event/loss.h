/* Why events were lost. */
#pragma once

#include <stdint.h>

/* What a loss is called among events. No application may take the name. */
#define LOSS_EVENT "weft:lost"

/* The values are stored in traces. */
enum loss {
	LOSS_BUFFER_FULL = 0,
	LOSS_NO_BUFFER = 1,
	LOSS_REGISTRY_FULL = 2,
	LOSS_TOO_LARGE = 3,
	LOSS_BUSY = 4,
	LOSS_CORRUPT = 5,
	LOSS_WRITE_FAILED = 6,
	LOSS_SKIPPED = 7,
	LOSS_UNREADABLE = 8,
	LOSS_NO_STATE = 9,
	LOSS_MISSED_RETURN = 10,
	LOSS_KILLED = 11,
	LOSS_COUNT,
	LOSS_OVERWRITTEN = 1000, /* only in LTTng's traces */
};

struct loss_cause {
	const char *name; /* in JSON */
	const char *reason;
	const char *remedy;
};

/* Any number is accepted: a later weft may know more causes. */
const struct loss_cause *loss_cause(uint64_t loss);
