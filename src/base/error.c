#include "base/error.h"

#include <stdarg.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"

#define FORMAT_INTO(text, format)                 \
	do {                                      \
		va_list args;                     \
		va_start(args, format);           \
		text_vprintf(text, format, args); \
		va_end(args);                     \
	} while (0)

static struct error *error_from(struct text *message, int code, bool usage)
{
	struct error *err = xcalloc(1, sizeof(*err));
	*err = (struct error){ text_take(message), code, usage };
	return err;
}

struct error *error_new(const char *format, ...)
{
	struct text message = { 0 };
	FORMAT_INTO(&message, format);
	return error_from(&message, 0, false);
}

struct error *error_usage(const char *format, ...)
{
	struct text message = { 0 };
	FORMAT_INTO(&message, format);
	return error_from(&message, 0, true);
}

struct error *error_os(int code, const char *format, ...)
{
	struct text message = { 0 };
	FORMAT_INTO(&message, format);
	text_printf(&message, ": %s", strerror(code));
	return error_from(&message, code, false);
}

struct error *error_context(struct error *err, const char *format, ...)
{
	struct text message = { 0 };
	FORMAT_INTO(&message, format);
	text_printf(&message, ": %s", err->message);
	free(err->message);
	err->message = text_take(&message);
	return err;
}

struct error *error_advise(struct error *err, const char *format, ...)
{
	struct text message = { 0 };
	text_printf(&message, "%s; ", err->message);
	FORMAT_INTO(&message, format);
	free(err->message);
	err->message = text_take(&message);
	return err;
}

void error_keep_first(struct error **first, struct error *next)
{
	if (*first)
		error_destroy(next);
	else
		*first = next;
}

void error_destroy(struct error *err)
{
	if (err)
		free(err->message);
	free(err);
}
