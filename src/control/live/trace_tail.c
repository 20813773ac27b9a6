#include "control/live/trace_tail.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "control/ipc/endpoint.h"

#include "base/dir_listing.h"
#include "ctf/common/format.h"

struct __attribute__((packed)) metadata_packet {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t checksum;
	uint32_t content_size, packet_size;
	uint8_t schemes[3];
	uint8_t major, minor;
};

static void remove_stream(struct trace_tail *tail, struct tailed_stream *stream)
{
	size_t kept = 0;
	for (size_t i = 0; i < tail->stream_count; i++)
		if (tail->streams[i] != stream)
			tail->streams[kept++] = tail->streams[i];
	tail->stream_count = kept;
	// A trace is freed with its metadata stream, which is listed before its other streams.
	if (stream->fd < 0) {
		close(stream->trace->fd);
		text_destroy(&stream->trace->metadata);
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
	free(tail->path);
	close_indirect(&tail->endpoint_fd);
}

static struct tailed_stream *find_stream(const struct trace_tail *tail, ino_t inode)
{
	for (size_t i = 0; i < tail->stream_count; i++)
		if (tail->streams[i]->inode == inode)
			return tail->streams[i];
	return NULL;
}

static struct tailed_stream *add_stream(struct trace_tail *tail, struct tailed_stream stream)
{
	stream.id = ++*tail->last_id;
	return *array_push(tail->streams, tail->stream_count) =
		       memcpy(xcalloc(1, sizeof(stream)), &stream, sizeof(stream));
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
	tailed_trace_refresh_metadata(trace);
	return add_stream(tail,
			  (struct tailed_stream){
				  .trace = trace, xstrdup(CTF_METADATA_FILE), -1, info.st_ino })
		->trace;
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
	if (tail->stream_count == before + 1 && tail->streams[before]->fd < 0)
		keep_streams(tail, before);
}

static bool has_unannounced(const struct trace_tail *tail)
{
	for (size_t i = 0; i < tail->stream_count; i++)
		if (!tail->streams[i]->is_announced)
			return true;
	return false;
}

/* Returns whether the session has begun to write. Until then, any trace in its directory is old. */
static bool has_begun(struct trace_tail *tail)
{
	return tail->has_begun |= faccessat(tail->endpoint_fd, WATERMARK_FILE, F_OK, 0) == 0 ||
				  trace_tail_has_ended(tail);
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
	bool has_gone = tail->sidecar_fd >= 0 && !file_is_at(tail->sidecar_fd, AT_FDCWD, sidecar);
	scoped_free char *archive = is_known && !has_gone ? NULL : next_archive_path(tail, false);
	if (!archive && !has_gone)
		return;
	keep_streams(tail, before);
	tail->is_chunk_complete = true;
	if (archive)
		trace_directories_visit(archive, scan_trace, tail);
}

static bool is_all_read(const struct trace_tail *tail)
{
	for (size_t i = 0; i < tail->stream_count; i++)
		if (tail->streams[i]->fd >= 0 && !tail->streams[i]->has_ended)
			return false;
	return true;
}

bool trace_tail_scan(struct trace_tail *tail)
{
	while (has_begun(tail)) {
		if (!tail->is_chunk_complete)
			scan_chunk(tail);
		if (!tail->is_chunk_complete || !is_all_read(tail))
			break;
		keep_streams(tail, 0);
		close_indirect(&(int){ take_fd(&tail->sidecar_fd) });
		tail->is_chunk_complete = false;
	}
	return has_unannounced(tail);
}

void trace_tail_begin(struct trace_tail *tail)
{
	tail->sidecar_fd = -1;
	if (has_begun(tail))
		free(next_archive_path(tail, true));
	trace_tail_scan(tail);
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
}

bool trace_tail_has_ended(const struct trace_tail *tail)
{
	return endpoint_state(tail->endpoint_fd) != ENDPOINT_ALIVE;
}

static bool is_deleted(const struct tailed_stream *stream)
{
	struct stat info;
	return fstat(stream->fd, &info) < 0 || !info.st_nlink;
}

static void forget_stream(struct trace_tail *tail, struct tailed_stream *stream)
{
	const struct tailed_trace *trace = stream->trace;
	remove_stream(tail, stream);
	size_t left = 0;
	for (size_t i = 0; i < tail->stream_count; i++)
		left += tail->streams[i]->trace == trace;
	if (left == 1)
		remove_stream(tail, find_stream(tail, trace->inode));
}

enum tail_result trace_tail_next(struct trace_tail *tail, struct tailed_stream *stream,
				 struct ctf_packet *ret, off_t *ret_offset)
{
	if (stream->has_ended)
		return TAIL_END;
	// The watermark and the stream's end are read before the stream itself, because they
	// describe only what was on disk by then.
	uint64_t watermark = 0;
	scoped_fd int fd = openat(tail->endpoint_fd, WATERMARK_FILE, O_RDONLY | O_CLOEXEC);
	(void)!pread(fd, &watermark, sizeof(watermark), 0);
	bool was_deleted = is_deleted(stream),
	     is_over = was_deleted || tail->is_chunk_complete || trace_tail_has_ended(tail);
	*ret_offset = stream->offset;
	bool has_packet = read_next_packet(stream, ret), has_new_streams = trace_tail_scan(tail);
	if (has_packet)
		return TAIL_PACKET;
	if (is_over) {
		// A stream whose file still exists is kept, or a scan would find it again.
		stream->has_ended = true;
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
	// Babeltrace warns if two streams are idle until exactly the same time.
	watermark -= MIN(watermark, stream->id % 100000);
	if (has_new_streams || tail->is_chunk_complete || watermark <= stream->time)
		return TAIL_WAIT;
	stream->time = watermark;
	return TAIL_IDLE;
}

bool tailed_trace_refresh_metadata(struct tailed_trace *trace)
{
	struct stat info;
	scoped_text struct text later = { 0 };
	if (fstatat(trace->fd, CTF_METADATA_FILE, &info, 0) == 0 &&
	    (size_t)info.st_size > trace->metadata.length &&
	    !file_read(trace->fd, CTF_METADATA_FILE, 256 * MIB, &later) &&
	    later.length > trace->metadata.length)
		text_add(&trace->metadata, later.data + trace->metadata.length,
			 later.length - trace->metadata.length);
	return trace->metadata.length > trace->metadata_sent;
}

void tailed_trace_put_metadata(struct tailed_trace *trace, struct text *out)
{
	size_t size = trace->metadata.length - trace->metadata_sent;
	uint32_t bits = 8 * (sizeof(struct metadata_packet) + size);
	struct metadata_packet header = { CTF_METADATA_MAGIC, .content_size = bits,
					  .packet_size = bits, .major = 1, .minor = 8 };
	const char *uuid = strstr(text_string(&trace->metadata), "uuid = \"");
	uuid = uuid && strlen(uuid) > 44 ? uuid + strlen("uuid = \"") : NULL;
	for (size_t i = 0; uuid && i < sizeof(header.uuid); i++, uuid += 2) {
		uuid += *uuid == '-';
		header.uuid[i] = strtoul((char[]){ uuid[0], uuid[1], '\0' }, NULL, 16);
	}
	text_add(out, &header, sizeof(header));
	text_add(out, trace->metadata.data + trace->metadata_sent, size);
	trace->metadata_sent += size;
}
