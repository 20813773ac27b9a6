/*
 * A live session's offer asks the notification daemon to serve its trace at some address. This
 * module keeps each offer in a file in the session's endpoint directory, so that a new notification
 * daemon can go on serving the session after the previous daemon has ended.
 */
#pragma once

#include "control/api/messages.h"

struct error *live_offer_store(const struct live_offer *offer);
/*
 * Reads a session's offer. Returns false if the session is not alive, or has made none. The strings
 * in `*ret` point into `session` and `storage`.
 */
bool live_offer_load(char *session, struct text *storage, struct live_offer *ret);
