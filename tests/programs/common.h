/* Helpers for the programs that the tests trace. A failed check() exits with status 70. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>
#include <weft.h>

#define check(condition) ((condition) ? (void)0 : check_failed(#condition, __LINE__))

static inline __attribute__((noreturn)) void check_failed(const char *condition, int line)
{
	fprintf(stderr, "line %d: %s\n", line, condition);
	_exit(70);
}

static inline int is(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline long number(const char *text)
{
	return strtol(text, NULL, 10);
}

static inline uint64_t now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}
