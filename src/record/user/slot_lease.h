/*
 * Holds a slot of a board. A thread owns the slot as a robust futex, so the kernel marks it dead
 * however the recorder ends. The same thread passes the slot's doorbell on to an eventfd.
 */
#pragma once

#include "base/error.h"
#include "runtime/shm/control_page.h"

struct keeper;

/* Frees the slots of dead recorders, and lists the sessions that they had. Gives their number. */
unsigned board_free_dead_slots(struct board *board, uint64_t sessions[BOARD_SLOTS]);

/* The error's code is EBUSY if no slot is free. */
struct error *keeper_start(struct board *board, int event_fd, struct keeper **ret);
unsigned keeper_slot(const struct keeper *keeper);
void keeper_stop(struct keeper *keeper);
