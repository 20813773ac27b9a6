/*
 * An endpoint is the directory through which one of a user's background processes is found. Only
 * that user can enter it. These are the endpoints of a session and of the notification daemon:
 *
 *	weft-UID/control/session-NAME/{lock,socket}
 *	weft-UID/control/hub/{lock,socket}
 *
 * The process holds a lock on the file `lock` for as long as it lives, and writes its id there. A
 * file that has an id but is not locked means that the process was killed.
 */
#pragma once

#include "base/error.h"
#include "base/strings.h"

/* Pass this in place of a session's name to mean the notification daemon. */
#define NOTIFYD_ENDPOINT NULL
/* What messages call the notification daemon. */
#define NOTIFYD_DESCRIPTION "the notification daemon"

/* This file in a live session's endpoint holds the time up to which all its events are on disk. */
#define WATERMARK_FILE "settled"

/* Opens the directory that holds all of this user's endpoints, or returns a negative errno. */
int control_directory_open(bool create);
/* Opens a session's endpoint directory, or returns a negative errno. */
int endpoint_open(const char *session);

enum endpoint_state {
	ENDPOINT_FREE, /* no process has this name */
	ENDPOINT_DEAD, /* the endpoint's process was killed */
	ENDPOINT_ALIVE,
};

/*
 * Returns the state of the endpoint whose directory is `endpoint_fd`. A negative `endpoint_fd`,
 * from a failed endpoint_open(), counts as ENDPOINT_FREE.
 */
enum endpoint_state endpoint_state(int endpoint_fd);
enum endpoint_state endpoint_state_of(const char *session);
/*
 * Returns the process id that a session's process has written in its endpoint, or 0 if there is
 * none.
 */
int endpoint_read_pid(const char *session);
/* Lists the names of this user's sessions, both alive and dead, sorted as strverscmp() sorts. */
void endpoints_list_sessions(struct strings *ret);

/* An endpoint whose lock this process holds. */
struct endpoint_claim {
	char *session;
	int fd; /* the endpoint's directory */
	int lock_fd;
	int socket_fd; /* the listening socket */
};

/*
 * Creates and locks an endpoint, or takes over a dead one. If a living process holds it, the
 * error's code is EEXIST. After an error, there is nothing to close.
 */
struct error *endpoint_claim(const char *session, struct endpoint_claim *ret);
/* Deletes the endpoint's files, which frees its name, and closes the claim. */
void endpoint_remove(struct endpoint_claim *claim);
/* Closes this process's descriptors and leaves the files. A child from fork() keeps the lock. */
void endpoint_close(struct endpoint_claim *claim);
/* Writes the calling process's id in the lock file. */
void endpoint_write_pid(const struct endpoint_claim *claim);
/* Returns whether somebody has deleted the lock file, so that no client can find the process. */
bool endpoint_was_removed(const struct endpoint_claim *claim);

/* Connects to a session's socket. Returns a non-blocking descriptor, or a negative errno. */
int endpoint_connect(const char *session);
