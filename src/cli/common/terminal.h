/* All that commands say on standard error. Messages may hold any bytes; they are escaped here. */
#pragma once

#include "base/error.h"
#include "base/text.h"

enum { EXIT_USAGE = 2, EXIT_WEFT_FAILED = 125 };

__attribute__((format(printf, 1, 2))) void print_note(const char *format, ...);
/* These take the error. fail() gives the exit status that suits it. */
void warn(struct error *warning);
int fail(struct error *err);

bool wants_colour(int fd);

bool can_redraw(int fd);
/* Adds what puts some lines in the place of those last drawn. Unless is_final, they are cut to fit
 * the screen. */
void redraw(struct text *out, int fd, const struct text *lines, size_t *drawn, bool is_final);

/* A line that stays at the foot of the terminal. Without a terminal these do nothing. */
__attribute__((format(printf, 1, 2))) void progress_show(const char *format, ...);
/* The same on the cursor's own row, which leaves nothing to undo if weft is killed. */
__attribute__((format(printf, 1, 2))) void progress_show_here(const char *format, ...);
void progress_end(void);
