/* The stretches of time that have been counted already, so that none is counted twice. */
#pragma once

#include "ctf/sidecar/pauses.h"

/* All zeros is empty. */
struct covered_time {
	struct pauses intervals; /* in order, and apart */
};

/* Adds a stretch, and returns how much of it is new. */
uint64_t covered_time_add(struct covered_time *covered, int64_t begin, int64_t end);
/* Frees the struct too. */
void covered_time_free(void *covered);
