/*
 * Serves live sessions' traces, from their files, by the protocol that Babeltrace calls lttng-live.
 * That has no authentication, so a peer on this machine must be the sessions' owner or root.
 */
#pragma once

#include "control/ipc/server.h"

#define LIVE_ADDRESS_VARIABLE "WEFT_LIVE_ADDRESS"
#define LIVE_ADDRESS_DEFAULT "127.0.0.1:5344"

/* Set the first member, and zero the rest. */
struct live_server {
	struct server *server;
	struct live_port **ports;
	size_t port_count;
	uint64_t last_id;
};

/* Offers a session at an address, "[HOST:]PORT", for as long as it lives. */
struct error *live_server_add_session(struct live_server *live_server, const char *session,
				      const char *path, uint32_t period, const char *address);
/* Whether it could. The port is open until the next sweep. */
struct error *live_server_check_address(struct live_server *live_server, const char *address);
/* Closes the ports that are of no more use. Gives whether any is left. */
bool live_server_prune(struct live_server *live_server);
void live_server_destroy(struct live_server *live_server);
