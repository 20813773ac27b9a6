/*
 * Where a user's background processes are found, in a directory that only that user can enter:
 *
 *	weft-UID/control/session-NAME/{lock,socket}
 *	weft-UID/control/hub/{lock,socket}
 *
 * The process holds the lock, whose file has its id. If that is there and not held, it was killed.
 */
#pragma once

#include "base/error.h"
#include "base/strings.h"

/* Where a function takes a session's name, this stands for the hub. */
#define NOTIFYD_ENDPOINT NULL

#define WATERMARK_FILE "settled"

/* The directory of them all, or a negative errno. */
int control_directory_open(bool create);
int endpoint_open(const char *session);

enum endpoint_state { ENDPOINT_FREE, ENDPOINT_DEAD, ENDPOINT_ALIVE };

enum endpoint_state endpoint_state(int endpoint_fd);
enum endpoint_state endpoint_state_of(const char *session);
/* Of the sessions, dead ones too, in order. */
void endpoints_list_sessions(struct strings *ret);

/* One that this process holds. */
struct endpoint_claim {
	char *session;
	int fd;
	int lock_fd;
	int socket_fd; /* listening */
};

/* It takes over a dead one. The error's code is EEXIST if it is taken. Only a success is released.
 */
struct error *endpoint_claim(const char *session, struct endpoint_claim *ret);
/* Removes it. */
void endpoint_remove(struct endpoint_claim *claim);
/* Lets go of this process's part in it, after fork(). */
void endpoint_close(struct endpoint_claim *claim);
void endpoint_write_pid(const struct endpoint_claim *claim);
/* Whether somebody has removed it. */
bool endpoint_was_removed(const struct endpoint_claim *claim);

/* A socket that does not block, or a negative errno. */
int endpoint_connect(const char *session);
