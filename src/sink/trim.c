#include "sink/trim.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"

/* How far one stream's file is to be trimmed. */
struct trim_point {
	struct spool_file *file;
	off_t offset;		  /* the offset of the first packet that stays */
	struct ctf_packet packet; /* that packet */
	bool has_packet;
	size_t listed;	 /* the number of the stream's listed packets before the offset */
	uint64_t events; /* the number of events before the offset */
};

static int open_stream_file(const struct spool_file *file)
{
	return openat(file->dir_fd, file->name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
}

static void read_first_kept(struct trim_point *point)
{
	scoped_fd int fd = open_stream_file(point->file);
	point->has_packet = fd >= 0 && packet_read(fd, point->offset, &point->packet, NULL);
}

static bool has_events(const struct ctf_packet *packet)
{
	return packet->content_size > 8 * sizeof(*packet);
}

static void pass_packet(struct trim_point *point)
{
	// The list also has the packets that could not be written.
	const struct sink_file *stream = &point->file->base;
	while (has_events(&point->packet) && point->listed < stream->listed_count) {
		const struct listed_packet *listed = &stream->listed[point->listed++];
		if (listed->end_time == point->packet.timestamp_end &&
		    listed->content_size == point->packet.content_size) {
			point->events += listed->events;
			break;
		}
	}
	point->offset += (off_t)(point->packet.packet_size / 8);
	read_first_kept(point);
}

/* Returns the point whose packet is the oldest, or NULL if only one packet is left in all. */
static struct trim_point *find_oldest(struct trim_point *points, size_t count)
{
	struct trim_point *oldest = NULL;
	size_t candidates = 0;
	for (struct trim_point *point = points; point < points + count; point++) {
		if (!point->has_packet)
			continue;
		candidates++;
		if (!oldest || point->packet.timestamp_end < oldest->packet.timestamp_end)
			oldest = point;
	}
	if (candidates == 1 &&
	    oldest->offset + (off_t)(oldest->packet.packet_size / 8) == oldest->file->base.size)
		return NULL;
	return oldest;
}

/* Moves the packets that stay to the start of the file, which takes no room on the disk. */
static void rewrite_file(const struct trim_point *point)
{
	struct sink_file *stream = &point->file->base;
	scoped_fd int fd = open_stream_file(point->file);
	scoped_free char *bytes = xrealloc(NULL, SINK_BLOCK_SIZE);
	off_t size = 0;
	for (struct ctf_packet packet; packet_read(fd, point->offset + size, &packet, NULL);) {
		size_t length = packet.packet_size / 8;
		if (length > SINK_BLOCK_SIZE ||
		    pread(fd, bytes, length, point->offset + size) != (ssize_t)length)
			break;
		// Earlier losses go with their packets. The packets keep their numbers, by which
		// readers know that the stream lacks its beginning.
		packet.events_discarded -= point->packet.events_discarded;
		memcpy(bytes, &packet, sizeof(packet));
		if (file_write(fd, bytes, length, size))
			break;
		size += (off_t)length;
	}
	if (!size || ftruncate(fd, size) < 0)
		unlinkat(point->file->dir_fd, point->file->name, 0);
	point->file->base.size = size;
	stream->listed_count -= point->listed;
	memmove(stream->listed, stream->listed + point->listed,
		stream->listed_count * sizeof(*stream->listed));
}

/* Frees at least `bytes` if it can. Returns how many events went, which is 0 if none can. */
static uint64_t trim_bytes(struct spool_file *const *files, size_t count, uint64_t bytes)
{
	scoped_free struct trim_point *points = xcalloc(count + 1, sizeof(*points));
	for (size_t i = 0; i < count; i++) {
		points[i].file = files[i];
		if (files[i]->base.listed_count)
			read_first_kept(&points[i]);
	}
	uint64_t freed = 0, events = 0;
	for (struct trim_point *oldest;
	     (freed < bytes || !events) && (oldest = find_oldest(points, count));) {
		uint64_t before = oldest->events;
		freed += oldest->packet.packet_size / 8;
		pass_packet(oldest);
		events += oldest->events - before;
	}
	for (size_t i = 0; i < count; i++)
		if (points[i].events)
			rewrite_file(&points[i]);
	return events;
}

uint64_t snapshot_trim(const struct directory *directory, struct spool_file *const *files,
		       size_t count, uint64_t limit, uint64_t extra)
{
	uint64_t event_bytes = 0;
	for (size_t i = 0; i < count; i++)
		event_bytes += files[i]->base.listed_count ? files[i]->base.size : 0;
	uint64_t size = directory_measure(directory) + extra, events = 0;
	// If metadata and names alone exceed the limit, removing all the events would help nobody.
	if (size > limit && size - limit >= event_bytes)
		return event_bytes > limit / 2 ? trim_bytes(files, count, event_bytes - limit / 2) :
						 0;
	for (uint64_t removed;
	     size > limit && (removed = trim_bytes(files, count, size - limit));) {
		events += removed;
		size = directory_measure(directory) + extra;
	}
	return events;
}
