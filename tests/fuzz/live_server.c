/*
 * LTTng's live protocol. The parts are a trace's metadata, a stream, and then rounds of requests.
 * A round begins with a letter for what first happens to the trace.
 */
#include "control/live/live_server.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <unistd.h>

#include "base/file.h"
#include "control/ipc/endpoint.h"
#include "control/ipc/tcp.h"

#include "base/path.h"
#include "ctf/common/format.h"
#include "fuzz.h"

enum { ROUNDS_MAX = 6, PACKET_REPLY_SIZE = 12 };

static struct server server;
static struct live_server live_server = { .server = &server };

/* The server listens on a free loopback port, but the requests go straight to its listener. */
static void offer_session(void)
{
	static struct endpoint_claim claim;
	scoped_free char *path = xasprintf("%s/live", fuzz_directory());
	require(succeeds(endpoint_claim("s", &claim)) && succeeds(server_init(&server)));
	scoped_fd int watermark =
		openat(claim.fd, WATERMARK_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
	require(file_write(watermark, &(uint64_t){ INT64_MAX }, sizeof(uint64_t), 0) == 0);
	for (int tries = 0; !server.listener_count; tries++) {
		union {
			struct sockaddr_storage any;
			struct sockaddr_in four;
		} endpoint = { .four = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) } };
		int fd = tcp_listen(&endpoint.any);
		require(tries < 10 &&
			getsockname(fd, (void *)&endpoint, &(socklen_t){ sizeof(endpoint) }) == 0);
		close(fd);
		scoped_free char *port = xasprintf("%u", ntohs(endpoint.four.sin_port));
		succeeds(live_server_add_session(&live_server, "s", path, 1000, port));
	}
}

static void write_chunk(struct cursor metadata, struct cursor stream)
{
	fuzz_file("live/ust/" CTF_METADATA_FILE, metadata);
	fuzz_file("live/ust/channel0_0", stream);
	fuzz_file("live/" TRACE_SIDECAR_DIRECTORY "/" TRACE_LOSSES_FILE, cursor_over("", 0));
}

static void archive(const char *name, int number)
{
	scoped_free char *from = xasprintf("%s/live/%s", fuzz_directory(), name);
	scoped_free char *to = xasprintf("%s/live/" TRACE_ARCHIVES_DIRECTORY "/chunk-%d/%s",
					 fuzz_directory(), number, name);
	path_make_parents(to);
	require(rename(from, to) == 0);
}

static void change_trace(char change, int round, struct cursor metadata, struct cursor stream)
{
	if (change == 'a')
		fuzz_file("live/ust/channel0_1", stream);
	if (change == 'd')
		fuzz_remove("live/ust/channel0_0");
	if (change == 'r') {
		archive("ust", round);
		archive(TRACE_SIDECAR_DIRECTORY, round);
	}
	if (change == 'c')
		fuzz_remove("live");
	if (change == 'r' || change == 'c')
		write_chunk(metadata, stream);
}

void fuzz(const char *data, size_t size)
{
	if (!server.listener_count)
		offer_session();
	struct cursor input = cursor_over(data, size), metadata = fuzz_part(&input),
		      stream = fuzz_part(&input);
	write_chunk(metadata, stream);
	live_server.last_id = 1; /* the session's */

	struct listener *listener = server.listeners[0];
	struct connection connection = { -1, .listener = listener };
	struct text *in = &connection.in, *out = &connection.out;
	for (int round = 0; round < ROUNDS_MAX && cursor_left(&input); round++) {
		struct cursor requests = fuzz_part(&input);
		if (cursor_left(&requests))
			change_trace(*requests.at++, round, metadata, stream);
		text_add(in, requests.at, cursor_left(&requests));
		for (size_t taken; in->length && !connection.is_ending &&
				   (taken = listener->handle_message(listener, &connection));
		     out->length = 0) {
			require(taken <= in->length);
			memmove(in->data, in->data + taken, in->length -= taken);
			if (cursor_left(&stream) &&
			    out->length == PACKET_REPLY_SIZE + cursor_left(&stream) &&
			    memcmp(out->data + PACKET_REPLY_SIZE, stream.at,
				   cursor_left(&stream)) == 0)
				fuzz_used();
		}
	}
	listener->on_close(listener, &connection);
	text_destroy(in);
	text_destroy(out);
	fuzz_remove("live");
}
