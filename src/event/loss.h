/* The reasons why events can be lost, and what users are told about each. loss.c has the texts. */
#pragma once

#include <stdint.h>

/*
 * The name of the pseudo-event that readers show where events were lost. No application event may
 * have this name.
 */
#define LOSS_EVENT "weft:lost"

/* The causes of lost events. Traces store these numbers, so they must never change. */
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
	LOSS_OVERWRITTEN = 1000, /* occurs only in traces that LTTng wrote */
};

struct loss_cause {
	const char *name;   /* the stable identifier that JSON and summaries show */
	const char *reason; /* what happened, for the user */
	const char *remedy; /* what the user can do about it */
};

/*
 * Returns the description of an `enum loss`. An unknown number gets a generic description, since
 * the trace may come from a later version of weft.
 */
const struct loss_cause *loss_cause(uint64_t loss);
