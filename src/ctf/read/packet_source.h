/*
 * Supplies a decoder with the bytes of one stream, from a file or from memory. Offsets count from
 * the start of the stream. A decoder calls its source for each packet or window, never for each
 * event.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct packet_source {
	const struct packet_source_ops *ops;
	char *name; /* the stream's name in messages, which for a file is its path */
	off_t size; /* the offset of the stream's end, which `open` brings up to date */
};

struct packet_source_ops {
	/*
	 * Prepares for reads at `first_needed` or later. The source may discard the bytes before
	 * that offset for good. Returns 0, or an errno after which `size` is 0.
	 */
	int (*open)(struct packet_source *source, off_t first_needed);
	/* Copies bytes that lie within the source's `size`, and returns how many it could read. */
	size_t (*read)(struct packet_source *source, void *into, size_t size, off_t offset);
	/* Ends the reads. The decoder calls this after each `open`, even one that failed. */
	void (*close)(struct packet_source *source);
	void (*destroy)(struct packet_source *source);
	/* Whether more packets may arrive after a decoder has reached the end. */
	bool is_growing;
};

/*
 * Creates a source for a stream file that has about `size` bytes. The source holds a descriptor
 * only while it is open, since a trace may have more streams than a process has descriptors.
 */
struct packet_source *file_source_create(const char *path, off_t size);

/* Creates an empty source that holds its packets in memory until they have been read. */
struct packet_source *memory_source_create(const char *name);
/* Copies whole packets to the end of a source that memory_source_create() made. */
void memory_source_append(struct packet_source *source, const char *packets, size_t size);
