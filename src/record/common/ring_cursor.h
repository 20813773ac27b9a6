/*
 * The recorder's position in one ring, and the operations with which it reads that ring. The ring
 * is the unit of draining and of snapshots. Applications and the kernel lay out their records
 * differently, so each source supplies a struct ring_ops.
 *
 * A position counts bytes from the ring's creation, and only grows.
 */
#pragma once

#include "record/common/recording.h"
#include "record/common/ring_copy.h"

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
	uint64_t tail;		/* the position of the next record to read */
	struct ring_slice next; /* the ring's oldest records, during drain_merge() */
	struct ring_copy copy;	/* records copied for a snapshot, and not yet written */
};

/* A zeroed list is empty. */
struct ring_list {
	struct ring_cursor **items;
	size_t count;
};

void ring_list_destroy(struct ring_list *rings);

struct ring_usage;

struct ring_ops {
	/*
	 * Returns how many bytes can be read from `tail` without passing `head` or the end of the
	 * packet. That is 0 while a record in the packet is still being written.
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
	/* Adds the ring to `usage`, with ring_usage_add(). */
	void (*measure)(const struct ring_cursor *cursor, struct ring_usage *usage);
};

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
