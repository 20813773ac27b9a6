/*
 * The main thread's part in draining all of a recorder's sources. It recalls the rings from the
 * workers, drains them, and lends them again. Slow work comes before the recall or after the
 * lending, so that it holds up no worker. There are two exceptions. Naming a new thread can read
 * /proc, and a loss that an application has counted must reach the disk before it is marked as
 * saved.
 */
#pragma once

#include "record/common/source.h"

/* Set `recording`, and zero the rest. */
struct drain_cycle {
	struct recording *recording;
	/* The time up to which the latest thorough or notifying drain has taken all events. */
	uint64_t watermark;
	/* The next two times are by CLOCK_MONOTONIC. */
	uint64_t next_repeat; /* when a source has asked for another drain */
	uint64_t next_naming; /* from when the workers' notes of threads are worth a drain */
	bool has_warned_of_output;
	bool has_warned_of_descriptors;
};

/*
 * Drains the rings, unless the workers manage alone. With `scans`, which a thorough drain needs, it
 * first looks for new rings. Returns when it must be called again, or UINT64_MAX.
 */
uint64_t drain_cycle_step(struct drain_cycle *cycle, uint64_t now, bool scans, bool is_thorough);
/* Writes every event that is in the rings, and keeps the rings from the workers. */
void drain_cycle_drain_all(struct drain_cycle *cycle);
/*
 * Writes the records that are left in a stopped recorder's rings, oldest first. A size limit
 * deletes what was written first, so any other order could cost the newest events.
 */
void drain_cycle_merge_last(struct drain_cycle *cycle);

/* Looks for rings that writers have created. */
void drain_cycle_find_rings(struct drain_cycle *cycle);
/* Returns the rings of all the sources. The caller destroys the list. */
struct ring_list drain_cycle_collect_rings(const struct drain_cycle *cycle);
/* Warns, once each, of a failure to write and of a lack of descriptors. */
void drain_cycle_warn_of_failures(struct drain_cycle *cycle);
