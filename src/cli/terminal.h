/* All that commands say on standard error. Messages may hold any bytes; they are escaped here. */
#pragma once

#include "base/error.h"

__attribute__((format(printf, 1, 2))) void say(const char *format, ...);
/* These take the error. fail() gives the exit status that suits it. */
void warn(struct error *warning);
int fail(struct error *err);

bool wants_colour(int fd);

/* A line that stays at the foot of the terminal. Without a terminal these do nothing. */
__attribute__((format(printf, 1, 2))) void progress_show(const char *format, ...);
void progress_end(void);
