/* Formats the message of a printf-style event, on the stack or, if long, in a scratch buffer. */
#pragma once

#include <stdarg.h>

struct message {
	const char *text; /* the result, which is valid until message_release() */
	char *scratch;
	char inline_text[512];
};

/*
 * Formats a message, and preserves errno. It always sets `message->text`, if need be to `format`
 * itself if formatting fails, or the start of a long message and "[cut]" if there is no memory for
 * the rest.
 */
__attribute__((format(printf, 2, 0))) void message_format(struct message *message,
							  const char *format, va_list args);
void message_release(struct message *message);
