/*
 * Holds a slot of a board. A thread owns the slot as a robust futex, so the kernel marks it dead
 * however the recorder ends. The same thread passes the slot's doorbell on to an eventfd.
 */
#pragma once

#include "base/error.h"
#include "runtime/shm/control_page.h"

struct slot_lease;

/* Frees the slots of dead recorders, and lists the sessions that they had. Gives their number. */
unsigned control_page_free_dead_slots(struct control_page *page,
				      uint64_t recorder_ids[CONTROL_SLOTS]);

/* The error's code is EBUSY if no slot is free. */
struct error *slot_lease_start(struct control_page *page, int event_fd, struct slot_lease **ret);
unsigned slot_lease_slot(const struct slot_lease *lease);
void slot_lease_stop(struct slot_lease *lease);
