/*
 * Where a user's background processes are found, in a folder that only that user can enter:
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
#define THE_HUB NULL

/* The folder of them all, or a negative errno. */
int places_open(bool create);
int place_open(const char *session);

enum place_state { PLACE_FREE, PLACE_DEAD, PLACE_TAKEN };

enum place_state place_state(int place_fd);
enum place_state place_state_of(const char *session);
/* Of the sessions, dead ones too, in order. */
void places_list(struct strings *ret);

/* One that this process holds. */
struct place_claim {
	char *session;
	int fd;
	int lock_fd;
	int socket_fd; /* listening */
};

/* It takes over a dead one. The error's code is EEXIST if it is taken. Only a success is released.
 */
struct error *place_claim(const char *session, struct place_claim *ret);
/* Removes it. */
void place_release(struct place_claim *claim);
/* Lets go of this process's part in it, after fork(). */
void place_leave(struct place_claim *claim);
void place_sign(const struct place_claim *claim);
/* Whether somebody has removed it. */
bool place_is_lost(const struct place_claim *claim);

/* A socket that does not block, or a negative errno. */
int place_connect(const char *session);
