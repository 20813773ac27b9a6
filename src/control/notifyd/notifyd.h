/*
 * The notification daemon: one background process for each user, for the things that outlive
 * sessions. It holds the user's triggers, carries out their actions, and serves live sessions to
 * readers. It is started when a command needs it, and exits when it has nothing left to do.
 */
#pragma once

#include "base/error.h"

/*
 * Forks the daemon, which resumes the stored triggers and the live sessions. If it is running
 * already, the error's code is CONTROL_SESSION_EXISTS. The caller must have no other threads.
 */
struct error *notifyd_start(void);
/*
 * Returns whether there are stored triggers or live sessions, which need the daemon to be running.
 */
bool notifyd_is_needed(void);
