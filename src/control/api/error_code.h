/*
 * The codes that let a program tell the control API's errors apart without reading their messages.
 * They are kept in the `code` of a `struct error`, and are larger than any errno value. An error
 * that has none of them has an errno value there, or 0.
 */
#pragma once

#include "base/error.h"

/* The values are sent between processes, so changing them needs a new PROTOCOL_VERSION. */
enum control_error_code {
	/* The request could not be delivered, or no reply came. */
	CONTROL_NO_SESSION = 10000,
	CONTROL_SESSION_DEAD, /* the session's process was killed */
	CONTROL_NO_NOTIFYD,
	CONTROL_ENDING, /* the process is about to exit */
	CONTROL_DISCONNECTED,
	CONTROL_TIMED_OUT,
	CONTROL_OTHER_VERSION, /* the process was started by another version of weft */
	CONTROL_BAD_MESSAGE,

	/* The request was refused. */
	CONTROL_INVALID, /* a value is not allowed, and no more specific code applies */
	CONTROL_SESSION_EXISTS,
	CONTROL_ALREADY_STARTED,
	CONTROL_ALREADY_STOPPED,
	CONTROL_NOT_STARTED,
	CONTROL_NEVER_STARTED,
	CONTROL_WRONG_MODE, /* for example, a snapshot of a session that writes everything out */
	CONTROL_NO_CHANNEL,
	CONTROL_CHANNEL_NEEDED, /* the session has no default channel, so one must be named */
	CONTROL_NO_RULE,
	CONTROL_RULE_EXISTS,
	CONTROL_ID_NOT_TRACKED,
	CONTROL_ID_TRACKED,
	CONTROL_NO_SNAPSHOT_OUTPUT,
	CONTROL_SNAPSHOT_OUTPUT_EXISTS,
	CONTROL_NO_SCHEDULE,
	CONTROL_SCHEDULE_EXISTS,
	CONTROL_NOTHING_TO_ROTATE,
	CONTROL_NO_TRIGGER,
	CONTROL_TRIGGER_EXISTS,
};

/* Gives `err` a code, and returns it. */
static inline struct error *error_with_code(struct error *err, enum control_error_code code)
{
	err->code = code;
	return err;
}

/* Makes an error from a code, a printf() format and its arguments. */
#define control_error(code, ...) error_with_code(error_new(__VA_ARGS__), code)

/* Returns whether `err`, which may be NULL, has this code. */
static inline bool error_has_code(const struct error *err, enum control_error_code code)
{
	return err && err->code == (int)code;
}
