/*
 * The one process of a user's for what outlives sessions: the triggers, and the port for live
 * readers. It starts when it is needed, and ends when it has nothing left to do.
 */
#pragma once

#include "control/ipc/protocol.h"

/* What it takes, each with the words that follow. */
#define HUB_ADD "add"	      /* a trigger's */
#define HUB_RESTORE "restore" /* a trigger's line; it is left if an equal one is there */
#define HUB_REMOVE "remove"   /* NAME */
#define HUB_LIST "list"	      /* text|json */
#define HUB_LISTEN "listen"   /* text|json NAME...; notifications follow the reply */
#define HUB_FOLLOW "follow"   /* SESSION PATH MICROSECONDS ADDRESS */
#define HUB_TRY "try"	      /* ADDRESS */
#define HUB_FIRE "-fire"      /* NAME, and then keys and their values */
#define HUB_WAKE "wake"

/* What it, and other processes, send to sessions. */
#define SESSION_QUIETLY "-quietly"     /* a user's command */
#define SESSION_INCREMENT "-increment" /* CHANNEL KEY */
#define SESSION_RELOAD "-reload"

/* Starts it if need be, so there must be no other thread. The call is left open. */
struct error *hub_call(struct call *call, const char *folder, char *const *words,
		       struct reply *ret);
/* Whether it has been killed, and there are triggers or live sessions. */
bool hub_is_missing(void);
/* Neither starts it nor waits. */
struct error *hub_tell(char *const *words);
