/*
 * Prints notes, warnings, errors and progress on standard error, and redraws tables on a terminal.
 * A message may hold any bytes, because control characters are escaped here.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"

/*
 * EXIT_WEFT_FAILED is the status for weft's own failure in a command that otherwise exits with the
 * traced command's status.
 */
enum { EXIT_USAGE = 2, EXIT_WEFT_FAILED = 125 };

/*
 * From this call on, printing a message never waits for the reader of standard error. Until
 * messages_end_recording(), a message is dropped if too many are waiting, and a warning in its
 * place says how many were dropped. Only the main thread may print messages.
 */
void messages_begin_recording(void);

/* Call this when tracing has stopped. No later message, such as the closing summary, is dropped. */
void messages_end_recording(void);

/* Prints a line that begins with "weft: ". */
__attribute__((format(printf, 1, 2))) void print_note(const char *format, ...);

/* Prints `warning` after "weft: warning: ", and destroys it. */
void warn(struct error *warning);

/* Prints and destroys `err`. Returns EXIT_USAGE for a usage error, and otherwise EXIT_FAILURE. */
int fail(struct error *err);

/* Returns whether `fd` is a terminal that has colours, and NO_COLOR does not forbid them. */
bool wants_colour(int fd);

/* Returns whether `fd` is a terminal that understands the escape sequences of redraw(). */
bool can_redraw(int fd);

/*
 * Appends to `out` the text that erases the last `*drawn` lines on the terminal `fd` and prints
 * `lines` in their place, and updates `*drawn`. Unless `is_final` is true, `lines` is truncated to
 * fit the screen.
 */
void redraw(struct text *out, int fd, const struct text *lines, size_t *drawn, bool is_final);

/*
 * Shows a progress line on the terminal's last row, which is kept out of the scrolling until
 * progress_end(). It does nothing unless standard error is a terminal with weft in its foreground.
 */
__attribute__((format(printf, 1, 2))) void progress_show(const char *format, ...);

/*
 * Shows a progress line on the cursor's row. Unlike progress_show(), it changes no setting of the
 * terminal, so nothing has to be undone if weft is killed.
 */
__attribute__((format(printf, 1, 2))) void progress_show_here(const char *format, ...);

/* Erases any progress line, and lets the whole terminal scroll again. */
void progress_end(void);
