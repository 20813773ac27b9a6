/*
 * Keeps count of what a sink has delivered, what it has dropped, and why. A sink's writes can fail
 * after its operations have returned, so the sink notes each outcome here, and the output reads
 * them. Any thread may call these functions.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "event/loss.h"

/* The losses that a trace would not show if some of its packets were dropped. */
struct sink_losses {
	/* The losses that the packets report. Their own events are under LOSS_WRITE_FAILED. */
	uint64_t counts[LOSS_COUNT];
	uint64_t since; /* `since` and `until` bound the times of the packets */
	uint64_t until;
};

enum { SINK_BLOCK_SIZE = 256 << 10 };

/* Whole packets of one stream, and what would have to be counted if they were dropped. */
struct sink_block {
	char *data; /* has room for SINK_BLOCK_SIZE bytes */
	size_t size;
	uint64_t packets;
	uint64_t events;
	uint64_t discarded; /* the sum of the losses that the packets report */
	/* These packets report dropped blocks, so they need not wait for earlier sidecar lines. */
	bool reports_unwritten;
	struct sink_losses losses;
};

/* What a sink has delivered, and whether it is failing. */
struct delivery_status {
	uint64_t bytes;		   /* that have been stored, even if they were deleted later */
	uint64_t unwritten_events; /* the events of all the blocks that were dropped */
	uint64_t failed_writes;
	struct error *failure; /* the first since delivery_clear_failure(), or NULL; borrowed */
	bool has_losses;       /* delivery_take_losses() has something to return */
	bool is_failing;       /* no event has been written since the latest failure */
	bool is_disk_full;     /* a full disk or quota caused the latest failure */
	bool is_halted;	       /* the open part is given up, and all writes to it are dropped */
};

/* The outcomes of one sink's writes. Use it only through the functions below. */
struct delivery {
	pthread_mutex_t lock;
	struct delivery_status status;
	struct sink_losses losses;
};

void delivery_init(struct delivery *delivery);
void delivery_destroy(struct delivery *delivery);

/* Counts bytes and events that have been stored. After any event, the sink is no longer failing. */
void delivery_note_stored(struct delivery *delivery, uint64_t bytes, uint64_t events);
/*
 * Counts a write that failed, and takes its error, which is NULL if a halt was the cause. With
 * `halts`, the status has `is_halted` until delivery_resume().
 */
void delivery_note_failure(struct delivery *delivery, struct error *err, bool halts);
/* Counts the events and losses of a block that was dropped. Note the failure first. */
void delivery_note_dropped(struct delivery *delivery, const struct sink_block *block);

/* Returns the status so far, without waiting for writes. It is cheap enough for each packet. */
struct delivery_status delivery_status(struct delivery *delivery);
/* Returns the sum of the losses of the blocks that have been dropped since the previous call. */
struct sink_losses delivery_take_losses(struct delivery *delivery);
/* Ends a halt, but keeps the failure in the status. The sink must have been flushed. */
void delivery_resume(struct delivery *delivery);
/* Removes the failure from the status. The sink must have been flushed, and not be halted. */
void delivery_clear_failure(struct delivery *delivery);

/* Returns whether an errno means that the disk or a quota is full. */
bool is_disk_full(int code);
