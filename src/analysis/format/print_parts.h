/* What the forms in which events are printed share. */
#pragma once

#include "analysis/format/print.h"

/* "main+0x1d", or "libc.so.6+0x2724a" where the function is not known, for the caller to free. NULL
 * where nothing is. */
char *printer_name_code(const struct printer *printer, const struct event *event, int field);
bool printer_never_returned(const struct printer *printer, const struct event *event);

void print_json(struct printer *printer, struct text *out, const struct event *event,
		const struct hit *hit);
