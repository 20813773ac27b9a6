/* A process in the background that holds a place, and takes commands there. */
#pragma once

#include "control/ipc/endpoint.h"
#include "control/ipc/protocol.h"

struct daemon {
	struct request_listener listener; /* first, so that it leads here */
	struct endpoint_claim endpoint;
	struct server server;
	int signal_fd;
	bool is_ending;
	void *state;

	void (*answer)(struct daemon *daemon, struct request *request, struct reply *reply);
};

/*
 * Claims a place, and has a new process call run, and then end. Commands can be sent as soon as
 * this returns. There must be no other thread.
 */
struct error *daemon_start(const char *session, void (*run)(struct daemon *daemon, void *argument),
			   void *argument);

/* Waits, at most until then, and answers what has come. False once it is to end. */
bool daemon_step(struct daemon *daemon, uint64_t until);
/* Gives up its place at once. The reply that is being made still goes out. */
void daemon_end(struct daemon *daemon);
/* The same, and sends its last replies. */
void daemon_leave(struct daemon *daemon);

/* Keeps a warning for the next reply. Takes the error. */
void daemon_warn(struct error *warning);
