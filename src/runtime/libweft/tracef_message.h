/* The text of a printf-style event. */
#pragma once

#include <stdarg.h>

struct message {
	const char *text;
	char *scratch;
	char inline_text[512];
};

/* What cannot be formatted, or given room, still gives a text that shows that. It keeps errno. */
__attribute__((format(printf, 2, 0))) void message_format(struct message *message,
							  const char *format, va_list args);
void message_release(struct message *message);
