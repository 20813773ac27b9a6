/*
 * Keeps count of what a sink has delivered, what it has dropped, and why. A sink's writes can fail
 * after its operations have returned, so the sink notes each outcome here, and the output reads
 * them. Any thread may call these functions.
 */
#pragma once

#include <pthread.h>

#include "base/error.h"
#include "event/loss.h"

/*
 * The lost events to report elsewhere if some packets are dropped, since the trace would otherwise
 * not show them.
 */
struct sink_losses {
	/*
	 * The number of lost events for each `enum loss`: those that the packets report, and under
	 * LOSS_WRITE_FAILED the packets' own events.
	 */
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
	uint64_t discarded; /* how many lost events the packets report */
	size_t last_packet; /* the offset of the last packet in `data` */
	/*
	 * Whether the packets report blocks that were dropped. If so, the sink writes them even
	 * while earlier metadata and sidecar lines are still waiting to be written.
	 */
	bool reports_unwritten;
	/*
	 * Whether the sink may pad the last packet, and bypass the page cache. It may not if the
	 * file must keep to an exact size, or if a live reader will soon read it.
	 */
	bool may_bypass_cache;
	/* Whether the stream's next block follows at once, so that the sink may wait for it. */
	bool has_sequel;
	struct sink_losses losses;
};

/* What a sink has delivered, and whether it is failing. */
struct delivery_status {
	uint64_t bytes; /* the bytes that have been stored, even if they were deleted later */
	uint64_t unwritten_events; /* the events of all the blocks that were dropped */
	uint64_t failed_writes;
	/* The first error since delivery_clear_failure(), or NULL. The delivery owns the error. */
	struct error *failure;
	bool has_losses;   /* whether delivery_take_losses() has something to return */
	bool is_failing;   /* whether a write has failed, and no event has been written since */
	bool is_disk_full; /* whether a full disk or quota caused the latest failure */
	/* Whether the sink has given up the open part, and drops all writes to it. */
	bool is_halted;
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
 * Counts a write that failed, and takes ownership of its error. `err` is NULL if the write was
 * dropped because the sink is halted. If `halts` is true, the sink is halted, and so drops every
 * write, until delivery_resume().
 */
void delivery_note_failure(struct delivery *delivery, struct error *err, bool halts);
/* Counts the events and losses of a block that was dropped. Call delivery_note_failure() first. */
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
