/*
 * Decides how long the recorder keeps the names of threads and the mappings of processes: exactly
 * as long as an event in a ring can refer to them.
 *
 * A sweep has two steps, with a thorough drain between them. The first notes which threads and
 * processes have ended, so that they can write no more. The drain then takes their last events, and
 * the second step drops them. A flight recorder does not drain, so its second step first scans the
 * rings for the ones to keep.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* All zeros is due at once. */
struct state_sweep {
	uint64_t due;
	uint64_t scan_due; /* of the rings, even if little has ended since the last */
	uint64_t cost;	   /* of the first step */
	uint64_t horizon;  /* when that ended */
	size_t ended;	   /* the entries that it found to be of no use to later events */
	size_t kept;	   /* how many such the last sweep had to keep */
};

struct recorder;

void state_sweep_begin(struct recorder *recorder);
void state_sweep_finish(struct recorder *recorder);
