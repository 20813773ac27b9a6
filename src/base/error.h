/*
 * Errors that reach the user. A function that can fail returns a `struct error *`, which is NULL on
 * success. The layer that knows the cause writes the message, its callers add what they were doing,
 * and only a command prints it.
 */
#pragma once

#include <stdbool.h>

struct error {
	char *message;
	/* The errno value that caused the error, a code from control/api/error_code.h, or 0. */
	int code;
	bool usage; /* the mistake is in the user's command line */
};

#define ERROR_MAKER(at) __attribute__((returns_nonnull, format(printf, at, (at) + 1)))

/* Creates an error with a formatted message. The caller must return it or destroy it. */
ERROR_MAKER(1) struct error *error_new(const char *format, ...);

/* Creates an error that blames the command line, so that weft exits as for wrong usage. */
ERROR_MAKER(1) struct error *error_usage(const char *format, ...);

/* Creates an error for the errno value `code`. Its message is "MESSAGE: strerror(code)". */
ERROR_MAKER(2) struct error *error_os(int code, const char *format, ...);

/* Puts what the caller was doing in front of the message, as "CONTEXT: MESSAGE". Returns `err`. */
ERROR_MAKER(2) struct error *error_context(struct error *err, const char *format, ...);

/* Appends what the user can do about the error, as "MESSAGE; ADVICE". Returns `err`. */
ERROR_MAKER(2) struct error *error_advise(struct error *err, const char *format, ...);

/*
 * Stores `next` in `*first` if that holds no error yet, and otherwise destroys `next`. This keeps
 * the first of several errors. `next` may be NULL.
 */
void error_keep_first(struct error **first, struct error *next);

/* Frees an error. `err` may be NULL. */
void error_destroy(struct error *err);
