/*
 * The one process of a user's for what outlives sessions: the triggers, and the port for live
 * readers. It starts when it is needed, and ends when it has nothing left to do.
 */
#pragma once

#include "control/ipc/protocol.h"

/* What it takes, each with the words that follow. */
#define NOTIFYD_ADD "add"	  /* a trigger's */
#define NOTIFYD_RESTORE "restore" /* a trigger's line; it is left if an equal one is there */
#define NOTIFYD_REMOVE "remove"	  /* NAME */
#define NOTIFYD_LIST "list"	  /* text|json */
#define NOTIFYD_LISTEN "listen"	  /* text|json NAME...; notifications follow the reply */
#define NOTIFYD_FOLLOW "follow"	  /* SESSION PATH MICROSECONDS ADDRESS */
#define NOTIFYD_TRY "try"	  /* ADDRESS */
#define NOTIFYD_FIRE "-fire"	  /* NAME, and then keys and their values */
#define NOTIFYD_WAKE "wake"

/* What it, and other processes, send to sessions. */
#define SESSION_QUIETLY "-quietly"     /* a user's command */
#define SESSION_INCREMENT "-increment" /* CHANNEL KEY */
#define SESSION_RELOAD "-reload"

/* Starts it if need be, so there must be no other thread. The call is left open. */
struct error *notifyd_call(struct call *call, const char *directory, char *const *words,
			   struct reply *ret);
/* Whether it has been killed, and there are triggers or live sessions. */
bool notifyd_is_missing(void);
/* Neither starts it nor waits. */
struct error *notifyd_tell(char *const *words);
