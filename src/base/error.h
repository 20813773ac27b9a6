/*
 * Errors that reach the user. NULL is success. The layer that knows the cause writes it, callers
 * add what they were doing, and only a command prints.
 */
#pragma once

#include <stdbool.h>

struct error {
	char *message;
	int code;   /* errno, or 0 */
	bool usage; /* the command line is at fault */
};

#define ERROR_MAKER(at) __attribute__((returns_nonnull, format(printf, at, (at) + 1)))

ERROR_MAKER(1) struct error *error_new(const char *format, ...);
ERROR_MAKER(1) struct error *error_usage(const char *format, ...);
/* "MESSAGE: what the code means" */
ERROR_MAKER(2) struct error *error_os(int code, const char *format, ...);
/* "CONTEXT: the error" */
ERROR_MAKER(2) struct error *error_context(struct error *err, const char *format, ...);
/* "the error; NEXT STEP" */
ERROR_MAKER(2) struct error *error_advise(struct error *err, const char *format, ...);

/* Keeps the first of several errors. */
void error_keep(struct error **first, struct error *next);
void error_destroy(struct error *err);
