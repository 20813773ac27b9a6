/*
 * A slot lease holds one slot of a control page for a recorder. A thread owns the slot as a robust
 * futex, so the kernel marks the slot as dead however the recorder ends. The same thread waits on
 * the slot's doorbell futex, and passes on each wake-up from an application.
 */
#pragma once

#include "base/error.h"
#include "runtime/shm/control_page.h"

struct recording;
struct slot_lease;

/*
 * Frees the slots of dead recorders. Puts those recorders' ids in `recorder_ids`, and returns how
 * many there are.
 */
unsigned control_page_free_dead_slots(struct control_page *page,
				      uint64_t recorder_ids[CONTROL_SLOTS]);

/*
 * Claims a free slot of `page`, and wakes the recorder of `recording` whenever an application rings
 * that slot's doorbell. If no slot is free, the error's code is EBUSY.
 */
struct error *slot_lease_start(struct control_page *page, const struct recording *recording,
			       struct slot_lease **ret);
/* Returns the index of the slot in its control page. */
unsigned slot_lease_slot(const struct slot_lease *lease);
/* Gives up the slot, and frees the lease. Does nothing if `lease` is NULL. */
void slot_lease_stop(struct slot_lease *lease);
