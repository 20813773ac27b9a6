/*
 * Serves live sessions' traces, from their files, by the protocol that Babeltrace calls lttng-live.
 * That has no authentication, so a peer on this machine must be the sessions' owner or root.
 */
#pragma once

#include "control/ipc/server.h"

#define LIVE_ADDRESS_VARIABLE "WEFT_LIVE_ADDRESS"
#define LIVE_ADDRESS_DEFAULT "127.0.0.1:5344"

/* Set the first member, and zero the rest. */
struct viewers {
	struct server *server;
	struct gateway **gateways;
	size_t gateway_count;
	uint64_t last_id;
};

/* Offers a session at an address, "[HOST:]PORT", for as long as it lives. */
struct error *viewers_follow(struct viewers *viewers, const char *session, const char *path,
			     uint32_t period, const char *address);
/* Whether it could. The port is open until the next sweep. */
struct error *viewers_try(struct viewers *viewers, const char *address);
/* Closes the ports that are of no more use. Gives whether any is left. */
bool viewers_sweep(struct viewers *viewers);
void viewers_destroy(struct viewers *viewers);
