/*
 * Lets the benchmark's driver time a program. The driver sends lines of the form "STEP COUNT". The
 * program repeats that step COUNT times, and answers with the nanoseconds that one repetition took.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct order {
	char step; /* the first letter of STEP */
	long count;
	double start;
};

static inline double serve_now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

/*
 * Prints the timing of the request that has just been carried out, if any, and reads the next one
 * into `order`. Returns false at the end of the input. Zero `order` before the first call.
 */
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
