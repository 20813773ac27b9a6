/* The background process that runs one session, and answers requests for it. */
#pragma once

#include "control/config/session_config.h"

/*
 * Forks a process for a new session with this configuration. The caller must have no other threads.
 * The caller should then send the session a REQUEST_PING. If the process could not apply the
 * configuration, it answers that request with the reason, and exits.
 */
struct error *session_process_start(struct session_config *config);
