#include "control/live/trace_tail.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "control/ipc/endpoint.h"

#include "base/dir_listing.h"
#include "ctf/common/format.h"

/*
 * Babeltrace may pass on one more message between hearing of a stream and reading it. So one stream
 * must still hold it back when another's packet brings the news.
 */
enum { HOLDING_MIN = 2 };

static void end_stream(struct trace_tail *tail, struct tailed_stream *stream)
{
	tail->open_count -= stream->fd >= 0 && !stream->has_ended;
	stream->has_ended = true;
}

static void remove_stream(struct trace_tail *tail, struct tailed_stream *stream)
{
	size_t at = --tail->stream_count;
	while (tail->streams[at] != stream)
		at--;
	memmove(&tail->streams[at], &tail->streams[at + 1],
		(tail->stream_count - at) * sizeof(struct tailed_stream *));
	tail->announced_count -= at < tail->announced_count;
	end_stream(tail, stream);
	map_take(&tail->by_id, stream->id);
	map_take(&tail->by_inode, stream->inode);
	if (!--stream->trace->stream_count) {
		close(stream->trace->fd);
		metadata_tail_destroy(&stream->trace->metadata);
		free(stream->trace->path);
		free(stream->trace);
	}
	close_indirect(&stream->fd);
	free(stream->name);
	free(stream);
}

static void keep_streams(struct trace_tail *tail, size_t count)
{
	while (tail->stream_count > count)
		remove_stream(tail, tail->streams[tail->stream_count - 1]);
}

void trace_tail_destroy(struct trace_tail *tail)
{
	keep_streams(tail, 0);
	close_indirect(&tail->sidecar_fd);
	free(tail->streams);
	map_destroy(&tail->by_id, NULL);
	map_destroy(&tail->by_inode, NULL);
	free(tail->path);
	close_indirect(&tail->endpoint_fd);
}

static struct tailed_stream *find_stream(const struct trace_tail *tail, ino_t inode)
{
	return map_get(&tail->by_inode, inode);
}

static void add_stream(struct trace_tail *tail, struct tailed_stream found)
{
	struct tailed_stream *stream = xcalloc(1, sizeof(*stream));
	*stream = found;
	stream->id = ++*tail->last_id;
	stream->trace->stream_count++;
	tail->open_count += stream->fd >= 0;
	*array_push(tail->streams, tail->stream_count) = stream;
	map_put(&tail->by_id, stream->id, stream);
	map_put(&tail->by_inode, stream->inode, stream);
}

static struct tailed_trace *find_trace(struct trace_tail *tail, const char *path)
{
	struct stat info;
	scoped_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &info) < 0)
		return NULL;
	const struct tailed_stream *known = find_stream(tail, info.st_ino);
	if (known)
		return known->trace;
	struct tailed_trace *trace = xcalloc(1, sizeof(*trace));
	*trace = (struct tailed_trace){ ++*tail->last_id, xstrdup(path), take_fd(&fd),
					.inode = info.st_ino };
	add_stream(tail, (struct tailed_stream){
				 .trace = trace, xstrdup(CTF_METADATA_FILE), -1, info.st_ino });
	return trace;
}

static void scan_trace(void *argument, const char *path)
{
	struct trace_tail *tail = argument;
	size_t before = tail->stream_count;
	struct tailed_trace *trace = find_trace(tail, path);
	if (!trace)
		return;
	scoped_dir DIR *listing = dir_open(trace->fd, ".");
	for (const char *name; (name = dir_next(listing));) {
		struct stat info;
		if (strcmp(name, CTF_METADATA_FILE) == 0 ||
		    fstatat(trace->fd, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
		    !S_ISREG(info.st_mode) || find_stream(tail, info.st_ino))
			continue;
		struct ctf_packet first;
		scoped_fd int fd =
			openat(trace->fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
		if (fd >= 0 && packet_read(fd, 0, &first, NULL))
			add_stream(tail, (struct tailed_stream){ .trace = trace,
								 xstrdup(name),
								 take_fd(&fd),
								 info.st_ino,
								 .class = first.stream_id });
	}
	// Babeltrace forgets a trace that has only metadata, and later waits for it for ever.
	if (trace->stream_count == 1)
		keep_streams(tail, before);
	// The file may have been deleted by the time that the reader asks for it.
	else if (tail->stream_count > before)
		metadata_tail_refresh(&trace->metadata, trace->fd);
}

bool trace_tail_has_new_streams(const struct trace_tail *tail)
{
	return tail->announced_count < tail->stream_count;
}

static bool has_session_ended(const struct trace_tail *tail)
{
	return tail->has_session_ended || endpoint_state(tail->endpoint_fd) != ENDPOINT_ALIVE;
}

/* Returns the time up to which all the session's events are on disk, or 0. */
static uint64_t read_watermark(const struct trace_tail *tail)
{
	uint64_t watermark = 0;
	scoped_fd int fd = openat(tail->endpoint_fd, WATERMARK_FILE, O_RDONLY | O_CLOEXEC);
	(void)!pread(fd, &watermark, sizeof(watermark), 0);
	return watermark;
}

/* Returns whether the session has begun to write. Until then, any trace in its directory is old. */
static bool has_begun(struct trace_tail *tail)
{
	return tail->has_begun |= faccessat(tail->endpoint_fd, WATERMARK_FILE, F_OK, 0) == 0 ||
				  has_session_ended(tail);
}

/*
 * Finds the first archive that the reader has not had, or the last with `wants_last`, and moves
 * `next_archive` past it. Returns its path, which the caller frees, or NULL.
 */
static char *next_archive_path(struct trace_tail *tail, bool wants_last)
{
	scoped_free char *directory = xasprintf("%s/" TRACE_ARCHIVES_DIRECTORY, tail->path);
	scoped_dir DIR *listing = dir_open(AT_FDCWD, directory);
	char *path = NULL;
	uint64_t found = 0;
	for (const char *name; (name = dir_next(listing));) {
		const char *dash = strrchr(name, '-');
		uint64_t number = dash ? strtoull(dash + 1, NULL, 10) : 0;
		if (!dash || number < tail->next_archive ||
		    (path && (number > found) != wants_last))
			continue;
		// The sidecar directory is moved last, so an archive without one is not complete.
		scoped_free char *sidecar = xasprintf("%s/" TRACE_SIDECAR_DIRECTORY, name);
		if (faccessat(dirfd(listing), sidecar, F_OK, 0) < 0)
			continue;
		free(path);
		path = xasprintf("%s/%s", directory, name);
		found = number;
	}
	tail->next_archive = path ? found + 1 : tail->next_archive;
	return path;
}

/* Returns whether the chunk is known, and is still the one that the session writes. */
static bool is_chunk_in_place(const struct trace_tail *tail)
{
	scoped_free char *sidecar = xasprintf("%s/" TRACE_SIDECAR_DIRECTORY, tail->path);
	return tail->sidecar_fd >= 0 && file_is_at(tail->sidecar_fd, AT_FDCWD, sidecar);
}

/*
 * Finds the chunk's new streams. The session may rotate during the scan, so that is checked
 * afterwards. If it has, the streams just found are dropped, and looked for in the archive.
 */
static void scan_chunk(struct trace_tail *tail)
{
	scoped_free char *sidecar = xasprintf("%s/" TRACE_SIDECAR_DIRECTORY, tail->path);
	bool is_known = tail->sidecar_fd >= 0;
	if (!is_known)
		tail->sidecar_fd = open(sidecar, O_PATH | O_CLOEXEC);
	size_t before = tail->stream_count;
	if (tail->sidecar_fd >= 0)
		trace_directories_visit(tail->path, scan_trace, tail);
	bool has_gone = tail->sidecar_fd >= 0 && !is_chunk_in_place(tail);
	scoped_free char *archive = is_known && !has_gone ? NULL : next_archive_path(tail, false);
	if (!archive && !has_gone)
		return;
	keep_streams(tail, before);
	tail->is_chunk_complete = true;
	if (archive)
		trace_directories_visit(archive, scan_trace, tail);
}

/* Looks for new streams, and moves on to the next chunk if the reader has finished this one. */
static void scan(struct trace_tail *tail)
{
	// These are read first, because they describe only what was on disk by then.
	tail->has_session_ended = has_session_ended(tail);
	tail->watermark = read_watermark(tail);
	while (has_begun(tail)) {
		if (!tail->is_chunk_complete)
			scan_chunk(tail);
		if (!tail->is_chunk_complete || tail->open_count)
			break;
		keep_streams(tail, 0);
		close_indirect(&(int){ take_fd(&tail->sidecar_fd) });
		tail->is_chunk_complete = false;
	}
	tail->scans++;
	tail->holding_count = tail->open_count;
}

/* `is_needed` says that the reader is about to learn of something later than the last scan. */
static bool is_scan_due(const struct trace_tail *tail, bool is_needed)
{
	if (tail->is_chunk_complete)
		return !tail->open_count || is_needed;
	if (!is_chunk_in_place(tail))
		return true;
	return !tail->has_session_ended && (is_needed || tail->holding_count < HOLDING_MIN);
}

void trace_tail_update(struct trace_tail *tail)
{
	if (is_scan_due(tail, has_session_ended(tail) || read_watermark(tail) != tail->watermark))
		scan(tail);
}

void trace_tail_begin(struct trace_tail *tail)
{
	tail->sidecar_fd = -1;
	if (has_begun(tail))
		free(next_archive_path(tail, true));
	scan(tail);
}

static bool read_next_packet(struct tailed_stream *stream, struct ctf_packet *ret)
{
	if (stream->fd < 0 || !packet_read(stream->fd, stream->offset, ret, NULL))
		return false;
	stream->offset += (off_t)(ret->packet_size / 8);
	stream->time = ret->timestamp_end;
	stream->last = *ret;
	return true;
}

/* A filler repeats the last packet's number and loss count, so that it reports no loss. */
static struct ctf_packet filler_packet(const struct tailed_stream *stream)
{
	struct ctf_packet packet = stream->last;
	packet.timestamp_begin = packet.timestamp_end = stream->time;
	packet.content_size = packet.packet_size = 8 * sizeof(packet);
	return packet;
}

ssize_t tailed_stream_read(const struct tailed_stream *stream, void *bytes, size_t size,
			   off_t offset)
{
	if (offset < FILLER_PACKET_OFFSET)
		return pread(stream->fd, bytes, size, offset);
	struct ctf_packet packet = filler_packet(stream);
	size_t start = MIN((size_t)(offset - FILLER_PACKET_OFFSET), sizeof(packet));
	size = MIN(size, sizeof(packet) - start);
	memcpy(bytes, (const char *)&packet + start, size);
	return (ssize_t)size;
}

void trace_tail_skip_to_end(struct trace_tail *tail)
{
	struct ctf_packet packet;
	for (size_t i = 0; i < tail->stream_count; i++)
		while (read_next_packet(tail->streams[i], &packet))
			continue;
	// The packets that were skipped may be later than the last scan.
	tail->holding_count = 0;
}

static bool is_deleted(const struct tailed_stream *stream)
{
	struct stat info;
	return fstat(stream->fd, &info) < 0 || !info.st_nlink;
}

static void forget_stream(struct trace_tail *tail, struct tailed_stream *stream)
{
	// The trace's metadata goes with the last of its other streams.
	bool is_last = stream->trace->stream_count == 2;
	ino_t inode = stream->trace->inode;
	remove_stream(tail, stream);
	if (is_last)
		remove_stream(tail, find_stream(tail, inode));
}

/* Babeltrace warns if two streams are idle until exactly the same time. */
static uint64_t idle_time(const struct tailed_stream *stream, uint64_t watermark)
{
	return watermark - MIN(watermark, stream->id % 100000);
}

static void stop_holding(struct trace_tail *tail, struct tailed_stream *stream)
{
	if (stream->packet_sent_at_scan != tail->scans && tail->holding_count)
		tail->holding_count--;
	stream->packet_sent_at_scan = tail->scans;
}

enum tail_result trace_tail_next(struct trace_tail *tail, struct tailed_stream *stream,
				 struct ctf_packet *ret, off_t *ret_offset)
{
	if (stream->has_ended)
		return TAIL_END;
	// The watermark and the stream's end are read before the stream itself, because they
	// describe only what was on disk by then.
	uint64_t watermark = idle_time(stream, tail->watermark) > stream->time ?
				     tail->watermark :
				     read_watermark(tail);
	bool was_deleted = is_deleted(stream),
	     is_over = was_deleted || tail->is_chunk_complete || has_session_ended(tail);
	bool can_idle = idle_time(stream, watermark) > stream->time;
	*ret_offset = stream->offset;
	bool has_packet = read_next_packet(stream, ret);
	if (has_packet)
		stop_holding(tail, stream);
	bool is_news = !has_packet && (is_over || (can_idle && watermark != tail->watermark));
	if (is_scan_due(tail, is_news))
		scan(tail);
	bool has_new_streams = trace_tail_has_new_streams(tail);
	if (has_packet)
		return TAIL_PACKET;
	if (is_over) {
		// A stream whose file still exists is kept, or a scan would find it again.
		end_stream(tail, stream);
		stop_holding(tail, stream);
		if (was_deleted)
			forget_stream(tail, stream);
		return TAIL_END;
	}
	if (has_new_streams && stream->offset && stream->filler_sent_at_id != *tail->last_id) {
		stream->filler_sent_at_id = *tail->last_id;
		*ret = filler_packet(stream);
		*ret_offset = FILLER_PACKET_OFFSET;
		return TAIL_PACKET;
	}
	if (has_new_streams || tail->is_chunk_complete || !can_idle)
		return TAIL_WAIT;
	stream->time = idle_time(stream, watermark);
	return TAIL_IDLE;
}
