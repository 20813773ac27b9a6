/* Carries out the control API's requests on a session. */
#pragma once

#include "control/session/session.h"

/* Does what `request` asks, and fills in the empty `reply`. */
struct error *session_handle_request(struct session *session, const struct control_request *request,
				     struct control_reply *reply);
