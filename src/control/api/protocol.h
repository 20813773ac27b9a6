/*
 * How messages are framed on a control socket. A client connects, sends one request, and reads one
 * reply. Each message is a header, followed by a body that messages.h describes.
 *
 * A session can outlive the weft that started it, so the header carries a version, and its layout
 * never changes. A process answers a request of any other version with a refusal in the form of
 * version 1. A client of version 1 shows the refusal's text, and a later client sees that the
 * reply's version is not its own.
 */
#pragma once

#include "base/text.h"

#define PROTOCOL_VERSION '2'

/* The largest body that a request may have. */
enum { REQUEST_SIZE_MAX = 4 << 20 };

struct message_header {
	char magic[3]; /* "wft" */
	char version;
	uint32_t size;	 /* the number of bytes in the body */
	uint32_t status; /* in version 1, a reply's exit status; otherwise 0 */
	uint32_t unused;
};

/* Appends a header to `out`, and returns its offset for message_end(). The body goes after it. */
size_t message_begin(struct text *out);
/* Fills in the size of the message that begins at `start`, and ends at the end of `out`. */
void message_end(struct text *out, size_t start);
/*
 * Appends a whole reply that refuses a client of another version. The reply is in version 1's form,
 * with `reason` as its error.
 */
void message_refuse(struct text *out, const char *reason);

enum message_state {
	MESSAGE_PARTIAL, /* more bytes are needed */
	MESSAGE_WHOLE,
	MESSAGE_FOREIGN, /* the bytes are of another version, or are not weft's at all */
};

/* Examines the first message in `in`. `*ret_size` is its body's size, or 0 if that is not known. */
enum message_state message_peek(const struct text *in, size_t *ret_size);
