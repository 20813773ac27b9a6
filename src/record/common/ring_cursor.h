/*
 * The recorder's position in one ring, and the operations with which it reads that ring. The ring
 * is the unit of draining and of snapshots. Applications and the kernel lay out their records
 * differently, so each source supplies a struct ring_ops.
 *
 * A ring belongs to the main thread, except while it is lent to the drain workers
 * (drain_workers.h). One worker at a time then has it, and calls only the operations that are
 * marked for workers.
 *
 * A position counts bytes from the ring's creation, and only grows.
 */
#pragma once

#include "record/common/recording.h"
#include "record/common/ring_copy.h"
#include "record/state/thread_notes.h"

/* The next few records of a ring. */
struct ring_slice {
	uint64_t size; /* the bytes in the slice, or 0 if no record is ready */
	uint64_t time; /* the time of the slice's last record */
};

/* The first member of each source's own struct for a ring. */
struct ring_cursor {
	const struct ring_ops *ops;
	struct ctf_stream *stream; /* the stream to which the ring's events are written */
	uint64_t size;
	uint64_t packet_size;
	uint64_t head;		/* the position up to which the current drain may read */
	_Atomic uint64_t tail;	/* the position of the next record to read */
	struct ring_slice next; /* the ring's oldest records, during drain_merge() */
	struct ring_copy copy;	/* records copied for a snapshot, and not yet written */
	struct thread_notes notes;
	/* A worker has met something in the ring that only the main thread can handle. */
	bool needs_main_thread;
	/* The most bytes that a worker has found in the ring since the main thread last looked. */
	_Atomic uint64_t drained_backlog;
	/*
	 * ring_cursor_check_load() works out how fast the ring fills from these two: the `head` at
	 * its previous measurement, and the CLOCK_MONOTONIC time of that measurement.
	 */
	uint64_t measured_head, measured_at;
};

/* A zeroed list is empty. */
struct ring_list {
	struct ring_cursor **items;
	size_t count;
};

void ring_list_destroy(struct ring_list *rings);

struct ring_usage;

struct ring_ops {
	/* For workers. Returns the position that the ring's writers have reached. */
	uint64_t (*load_head)(const struct ring_cursor *cursor);
	/*
	 * For workers too. Returns how many bytes can be read from `tail` without passing `head` or
	 * the end of the packet. That is 0 while a record in the packet is still being written.
	 */
	uint64_t (*measure_packet)(const struct ring_cursor *cursor);
	/*
	 * Finds about `size` bytes of the ring's oldest records, without taking them. It stops
	 * sooner at the end of a packet, or at a record whose time is after `until`.
	 */
	struct ring_slice (*find_slice)(const struct ring_cursor *cursor, uint64_t size,
					uint64_t until);
	/*
	 * Writes the next `size` bytes of records to the stream, and frees their room in the ring.
	 * Returns false if it had to stop sooner.
	 */
	bool (*take)(struct ring_cursor *cursor, uint64_t size);
	/*
	 * For workers. Does what `take` does, but adds threads to `notes` instead of the state
	 * store. It stops at any record that needs more than that, such as the first of its type,
	 * and then returns false. `now` is a result of timebase_read() from after `head` was
	 * loaded.
	 */
	bool (*take_on_worker)(struct ring_cursor *cursor, uint64_t size, uint64_t now);
	/* Passes the threads that wait in `notes` to the state store. */
	void (*take_notes)(struct ring_cursor *cursor);

	/*
	 * Copies the newest `size` bytes or so into `cursor->copy`. This must be quick, since
	 * writers go on overwriting the rings that have yet to be copied.
	 */
	void (*copy)(struct ring_cursor *cursor, uint64_t size);
	/* Writes `size` bytes of records that were copied from one packet, at `position`. */
	void (*write_copied)(struct ring_cursor *cursor, uint64_t position, const char *records,
			     uint64_t size);
	/*
	 * Finds the threads that have records in a flight recorder's ring, and passes them to
	 * state_store_keep(), so that their names and mappings are kept. Returns UINT64_MAX if it
	 * has read every record, and otherwise the time up to which it has.
	 */
	uint64_t (*keep_state)(struct ring_cursor *cursor);

	/*
	 * Is called after a rotation or a clear. A flight recorder's ring discards its events, and
	 * an application's ring notes that a recovery must skip the records read so far.
	 */
	void (*clear)(struct ring_cursor *cursor);
	/* Adds the ring to `usage`, with ring_usage_add(). The ring may be lent meanwhile. */
	void (*measure)(const struct ring_cursor *cursor, struct ring_usage *usage);
};

/*
 * Call this after loading `head`. If the ring is filling up, or soon would without its recorder,
 * this raises the recorder's priority. Returns whether the ring is filling up.
 */
bool ring_cursor_check_load(struct ring_cursor *cursor);

/* Writes the records in `cursor->copy` to the ring's stream, and frees the copy. */
void ring_cursor_write_copy(struct ring_cursor *cursor, struct recording *recording);

/* How full a recorder's rings are. */
struct ring_usage {
	double fullest;	    /* the share of the fullest ring that is in use, from 0 to 1 */
	uint64_t used;	    /* the bytes in use in all the rings */
	uint64_t discarded; /* how many events have ever found their ring full */
	uint64_t ring_size; /* the size of a full-sized ring */
	unsigned ring_count;
	unsigned busy_count; /* how many rings are busy, which is to hold more than one packet */
	uint64_t quiet_used; /* the bytes in use in the rings that are not busy */
	bool has_state_dump; /* a snapshot would also contain a kernel state dump */
};

/*
 * Adds a ring whose writers have reached the position `head`, and have dropped `discarded` events.
 * A ring with less than one packet free counts as full.
 */
void ring_usage_add(struct ring_usage *usage, const struct ring_cursor *cursor, uint64_t head,
		    uint64_t discarded);
