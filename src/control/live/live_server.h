/*
 * Serves the traces of live sessions over TCP, by the protocol that Babeltrace calls lttng-live. It
 * reads the files that the sessions write, so a slow reader never holds up a session. The protocol
 * has no authentication, so a peer on this machine must be the sessions' owner or root.
 */
#pragma once

#include "control/ipc/server.h"

#define LIVE_ADDRESS_VARIABLE "WEFT_LIVE_ADDRESS"
#define LIVE_ADDRESS_DEFAULT "127.0.0.1:5344"

/*
 * The ports at which live sessions are served. Set `server`, which is borrowed, and zero the rest.
 */
struct live_server {
	struct server *server;
	struct live_port **ports;
	size_t port_count;
	uint64_t last_id; /* the latest id given to a reader, session, trace or stream */
};

/*
 * Serves a session's trace at `address`, "[HOST:]PORT", for as long as the session lives. `path` is
 * the trace's directory, and `period` is the live timer: the microseconds between the session's
 * flushes.
 */
struct error *live_server_add_session(struct live_server *live_server, const char *session,
				      const char *path, uint32_t period, const char *address);
/*
 * Checks that the server can listen at `address`. The port stays open until the next
 * live_server_prune().
 */
struct error *live_server_check_address(struct live_server *live_server, const char *address);
/*
 * Forgets the sessions that have ended, and closes each port that has neither sessions nor readers.
 * Returns whether any port is still open.
 */
bool live_server_prune(struct live_server *live_server);
void live_server_destroy(struct live_server *live_server);
