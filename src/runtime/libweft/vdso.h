/*
 * Finds the kernel's own clock_gettime() in the vDSO. Calling it directly saves libc's wrapper, and
 * avoids libraries that fake the time.
 */
#pragma once

#include <time.h>

typedef int clock_function(clockid_t clock, struct timespec *time);

/* Returns the vDSO's clock_gettime() or, without a vDSO, a function that makes the system call. */
clock_function *vdso_find_clock(void);
