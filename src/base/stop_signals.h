/* The signals with which a user stops weft: SIGINT, SIGTERM and SIGHUP. */
#pragma once

#include <signal.h>

#include "base/units.h"

/*
 * Programs such as timeout(1) send their signal twice, to weft and then to its process group. So a
 * signal that follows the first within this time is no second request.
 */
#define STOP_REPEAT_DELAY_MAX (250 * NS_PER_MS)

sigset_t stop_signals(void);

/* The next two functions are for a thread that has blocked the signals. */

/* Returns a stop signal that is pending, or 0. The signal stays pending. */
int stop_signals_find_pending(void);
void stop_signals_discard_pending(void);
