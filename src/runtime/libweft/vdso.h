/* The kernel's own clock_gettime(): a call less than libc's, and out of reach of clock fakers. */
#pragma once

#include <time.h>

typedef int clock_function(clockid_t clock, struct timespec *time);

/* Falls back to the system call where there is no vDSO. */
clock_function *vdso_find_clock(void);
