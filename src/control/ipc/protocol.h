/*
 * What a command and a background process say to each other. A request is a header, and then the
 * user's directory and the command's words, each with a NUL. A reply is a header, the results and
 * the messages. A session may be older than the command, so neither form ever changes.
 */
#pragma once

#include "base/strings.h"
#include "control/ipc/server.h"

struct reply {
	int status; /* to exit with */
	struct text out;
	struct text
		messages; /* each ends with a NUL; the last is the error, unless the status is 0 */
};

void reply_destroy(struct reply *reply);
/* These take the error. */
void reply_warn(struct reply *reply, struct error *warning);
void reply_fail(struct reply *reply, struct error *err, int status);

struct request {
	const char *directory;
	char **words; /* at least one, and then NULL */
	struct connection *connection;
};

/* A door for commands. Set answer, and have request_listener_init() do the rest. */
struct request_listener {
	struct listener listener;
	void (*answer)(struct request_listener *listener, struct request *request,
		       struct reply *reply);
};

void request_listener_init(struct request_listener *listener, int fd);

/* A call that is under way. */
struct call {
	int fd;
	struct text out;
	struct text in;
};

/* session is as in endpoint.h. The error's code is ENOENT if there is none, and ECONNREFUSED if it
 * is dead. */
struct error *call_begin(struct call *call, const char *session, const char *directory,
			 char *const *words);
/* Without waiting. Gives whether it is over, and then a reply or an error. */
bool call_work(struct call *call, struct reply *ret, struct error **ret_err);
/* Waits, for at most so many milliseconds. */
struct error *call_finish(struct call *call, int timeout, struct reply *ret);
void call_destroy(struct call *call);

/* For a call that is quick, and for one that may have much to write or to attach. */
enum { CALL_BRIEF = 5000, CALL_LONG = 600000 };

/* All of that. */
struct error *call_and_wait(const char *session, const char *directory, char *const *words,
			    int timeout, struct reply *ret);
