/* Room that would not fit a small stack. It is kept for the next use, so that few cost a system
 * call. */
#pragma once

#include "shm/ring.h"

/* More than an event holds, so that a message which is too long is counted as cut. */
enum { SCRATCH_SIZE = EVENT_BYTES_MAX + 8 };

/* NULL if there is no memory. Both keep errno. */
char *scratch_take(void);
void scratch_return(char *scratch);
