/* Reads lines "STEP COUNT", and answers each with the nanoseconds that one step took. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct order {
	char step; /* its first letter */
	long count;
	double start;
};

static inline double serve_now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/* Start with all zeros. */
static inline bool serve_next(struct order *order)
{
	if (order->step)
		printf("%.2f\n", (serve_now() - order->start) / (double)order->count);
	char line[64];
	if (fflush(stdout) != 0 || !fgets(line, sizeof(line), stdin))
		return false;
	*order = (struct order){ *line, strtol(line + strcspn(line, " "), NULL, 10), serve_now() };
	return true;
}
