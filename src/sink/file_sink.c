#include "sink/file_sink.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "sink/trim.h"

/*
 * The bytes of disk that the file "losses" reserves while it is still empty. They are freed when
 * the part ends, so that the account can be written even if the disk is full.
 */
#define RESERVE_SIZE (32 * KIB)
/* The bytes that the account and the stream which reports unwritten events take in the end. */
#define ACCOUNT_SIZE (8 * KIB)

struct file_stream {
	struct spool_file file;
	struct file_trace *trace;
	TAILQ_ENTRY(file_stream) link;
};

struct file_trace {
	char *name;
	struct spool_file metadata; /* its `dir_fd` is the trace's directory in the latest part */
	bool is_begun;		    /* it has been given metadata in the latest part */
	TAILQ_HEAD(, file_stream) streams;
};

static struct file_sink *file_sink_of(struct trace_sink *sink)
{
	return (struct file_sink *)sink;
}

static bool numbers_parts(const struct file_sink *sink)
{
	return sink->scheme == PARTS_CHUNKS || sink->scheme == PARTS_SNAPSHOTS;
}

static bool awaits_directories(const struct file_sink *sink)
{
	return sink->scheme == PARTS_NONE || sink->scheme == PARTS_SESSION_CHUNKS;
}

/* Reports a directory that could not be made, and gives up the part unless it can wait for it. */
static void fail_directory(struct file_sink *sink, struct error *err)
{
	delivery_note_failure(&sink->base.delivery, err, !awaits_directories(sink));
}

void file_sink_discard(struct file_sink *sink)
{
	if (sink->spool)
		sink_flush(&sink->base);
	directory_remove(&sink->part);
	directory_remove(&sink->top);
}

static void destroy(struct trace_sink *base)
{
	struct file_sink *sink = file_sink_of(base);
	spool_destroy(sink->spool);
	for (size_t i = 0; i < sink->trace_count; i++) {
		free(sink->traces[i]->name);
		free(sink->traces[i]);
	}
	free(sink->traces);
	free(sink->size_limit);
	free(sink->moved_aside);
	retention_destroy(sink->retention);
	close_indirect(&sink->account_fd);
	close_indirect(&sink->archive_fd);
	directory_destroy(&sink->part);
	directory_destroy(&sink->top);
	free(sink);
}

static bool accepts(UNUSED const struct sink_options *options)
{
	return true;
}

static struct error *create_top(struct file_sink *sink, const char *path)
{
	if (sink->scheme == PARTS_SESSION_SNAPSHOTS)
		return NULL;
	struct error *err = sink->scheme == PARTS_SESSION_CHUNKS ?
				    directory_reuse(&sink->top, path, &sink->moved_aside) :
				    directory_create(&sink->top, path);
	sink->base.path = sink->top.path;
	if (!err)
		sink->on_new_trace(sink->top.path, sink->moved_aside);
	return err;
}

static struct error *create(const struct sink_options *options, struct trace_sink **ret)
{
	struct file_sink *sink = xcalloc(1, sizeof(*sink));
	sink->scheme = options->scheme;
	sink->on_new_trace = options->on_new_trace;
	sink->retention = retention_create(options->max_size);
	sink->top.fd = sink->part.fd = sink->account_fd = sink->archive_fd = -1;
	if (options->max_size && numbers_parts(sink))
		sink->size_limit =
			size_limit_create(options->max_size, &sink->top, sink->retention);
	struct error *err = create_top(sink, options->path);
	if (err || (err = spool_create(sink->retention, &sink->base.delivery, &sink->spool))) {
		file_sink_discard(sink);
		destroy(&sink->base);
		return err;
	}
	*ret = &sink->base;
	return NULL;
}

/* Returns true, and destroys the error, if the disk was full and an old piece has been deleted. */
static bool free_room_for(struct file_sink *sink, struct error *err)
{
	if (!err || !is_disk_full(err->code) ||
	    !retention_free_disk(sink->retention, sink->top.fd, 0))
		return false;
	error_destroy(err);
	return true;
}

static struct error *make_directory(struct file_sink *sink, const char *path, int *ret)
{
	struct error *err;
	do
		err = directory_descend(sink->open, path, ret);
	while (free_room_for(sink, err));
	return err;
}

void file_sink_reserve_account(struct file_sink *sink)
{
	int code;
	do
		code = fallocate(sink->account_fd, FALLOC_FL_KEEP_SIZE, 0, RESERVE_SIZE) ? errno :
											   0;
	while (is_disk_full(code) && retention_free_disk(sink->retention, sink->account_fd, 0));
	// Recording works without the reserve, so a failure is no error.
	sink->lacks_reserve = is_disk_full(code);
}

static struct error *create_sidecar_directory(struct file_sink *sink)
{
	int fd;
	struct error *err = make_directory(sink, TRACE_SIDECAR_DIRECTORY, &fd);
	if (err)
		return err;
	sink_flush(&sink->base);
	for (size_t i = 0; i < SIDECAR_COUNT; i++)
		sink->sidecars[i].dir_fd = fd;
	do {
		sink->account_fd = openat(fd, TRACE_LOSSES_FILE,
					  O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
		err = sink->account_fd < 0 ?
			      error_os(errno, "cannot write to '%s'", sink->open->path) :
			      NULL;
	} while (free_room_for(sink, err));
	if (!err)
		file_sink_reserve_account(sink);
	return err;
}

/* Removes a numbered part that could not be set up, and lets the next part have its number. */
static void abandon_numbered_part(struct file_sink *sink)
{
	if (sink->part.fd >= 0)
		remove_trace_tree(sink->top.fd, basename(sink->part.path));
	sink->numbered_parts--;
}

static struct error *create_numbered_part(struct file_sink *sink)
{
	for (;;) {
		scoped_free char *name = xasprintf(
			"%s%04u-%s",
			sink->scheme == PARTS_CHUNKS ? TRACE_CHUNK_PREFIX : TRACE_SNAPSHOT_PREFIX,
			++sink->numbered_parts, date_format(DATE_IN_NAMES).text);
		if (sink->size_limit)
			size_limit_begin_part(sink->size_limit);
		struct error *err = directory_create_in(&sink->part, &sink->top, name);
		if (!free_room_for(sink, err))
			return err;
		abandon_numbered_part(sink);
		directory_destroy(&sink->part);
	}
}

static void begin_part(struct trace_sink *base, const char *path)
{
	static char *const sidecar_names[SIDECAR_COUNT] = {
		[SIDECAR_THREADS] = TRACE_THREADS_FILE,
		[SIDECAR_SYMBOLS] = TRACE_SYMBOLS_FILE,
		[SIDECAR_PAUSES] = TRACE_PAUSES_FILE,
	};
	struct file_sink *sink = file_sink_of(base);
	sink->open = numbers_parts(sink) || path ? &sink->part : &sink->top;
	directory_destroy(&sink->part);
	sink->part = (struct directory){ .fd = -1 };
	for (size_t i = 0; i < SIDECAR_COUNT; i++)
		sink->sidecars[i] = (struct spool_file){ .dir_fd = -1, .name = sidecar_names[i] };
	for (size_t i = 0; i < sink->trace_count; i++)
		sink->traces[i]->is_begun = false;
	struct error *err = path		? directory_create(&sink->part, path) :
			    numbers_parts(sink) ? create_numbered_part(sink) :
						  NULL;
	if (err || (err = create_sidecar_directory(sink)))
		fail_directory(sink, err);
	else if (sink->size_limit)
		size_limit_fit(sink->size_limit, sink->open);
}

/* Returns the trace of this name, and adds it if it is new. */
static struct file_trace *get_trace(struct file_sink *sink, const char *name)
{
	for (size_t i = 0; i < sink->trace_count; i++)
		if (strcmp(sink->traces[i]->name, name) == 0)
			return sink->traces[i];
	struct file_trace *trace = xcalloc(1, sizeof(*trace));
	trace->name = xstrdup(name);
	trace->metadata =
		(struct spool_file){ .dir_fd = -1, .name = CTF_METADATA_FILE, .is_metadata = true };
	TAILQ_INIT(&trace->streams);
	return *array_push(sink->traces, sink->trace_count) = trace;
}

static void write_metadata(struct trace_sink *base, const char *name, const struct text *metadata)
{
	struct file_sink *sink = file_sink_of(base);
	struct file_trace *trace = get_trace(sink, name);
	if (!trace->is_begun) {
		trace->is_begun = true;
		trace->metadata.base.size = 0;
		struct error *err = make_directory(sink, name, &trace->metadata.dir_fd);
		if (err)
			fail_directory(sink, err);
	}
	spool_replace(sink->spool, &trace->metadata, metadata);
}

bool file_sink_has_metadata(struct file_sink *sink)
{
	const struct sink_file *metadata = &sink->traces[0]->metadata.base;
	if (!metadata->size)
		spool_write_backlog(sink->spool, false);
	return metadata->size;
}

static void retry_trace_directory(struct file_sink *sink, struct file_trace *trace)
{
	int fd;
	error_destroy(make_directory(sink, trace->name, &fd));
	if (fd < 0)
		return;
	sink_flush(&sink->base);
	trace->metadata.dir_fd = fd;
	for (struct file_stream *stream = TAILQ_FIRST(&trace->streams); stream;
	     stream = TAILQ_NEXT(stream, link))
		stream->file.dir_fd = fd;
}

/* Each directory's first failure has been reported already, so later ones are ignored. */
void file_sink_retry_directories(struct file_sink *sink)
{
	if (!sink->open || !awaits_directories(sink))
		return;
	if (sink->account_fd < 0)
		error_destroy(create_sidecar_directory(sink));
	for (size_t i = 0; i < sink->trace_count; i++)
		if (sink->traces[i]->is_begun && sink->traces[i]->metadata.dir_fd < 0)
			retry_trace_directory(sink, sink->traces[i]);
}

static struct sink_file *open_stream(struct trace_sink *base, const char *trace, const char *name,
				     bool is_recycled)
{
	struct file_sink *sink = file_sink_of(base);
	struct file_stream *stream = xcalloc(1, sizeof(*stream));
	stream->trace = get_trace(sink, trace);
	stream->file = (struct spool_file){
		.dir_fd = stream->trace->metadata.dir_fd,
		.name = xstrdup(name),
		.is_unbounded = !is_recycled && !retention_has_limit(sink->retention),
	};
	TAILQ_INSERT_TAIL(&stream->trace->streams, stream, link);
	if (is_recycled)
		retention_delete(sink->retention, stream->file.dir_fd, name);
	return &stream->file.base;
}

static void close_stream(struct trace_sink *sink, struct sink_file *base, bool may_delete)
{
	struct file_stream *stream = (struct file_stream *)base;
	const struct spool_file *file = &stream->file;
	if (may_delete)
		retention_add(file_sink_of(sink)->retention, file->dir_fd, file->name, base->size,
			      file->events);
	TAILQ_REMOVE(&stream->trace->streams, stream, link);
	free(file->name);
	free(stream);
}

static struct sink_block *take_block(struct trace_sink *sink)
{
	return spool_take_block(file_sink_of(sink)->spool);
}

static void append_packets(struct trace_sink *sink, struct sink_file *stream,
			   struct sink_block *block)
{
	spool_append(file_sink_of(sink)->spool, &((struct file_stream *)stream)->file, block);
}

static void append_text(struct file_sink *sink, struct spool_file *file, const struct text *text)
{
	for (size_t at = 0; at < text->length; at += SINK_BLOCK_SIZE) {
		struct sink_block *block = spool_take_block(sink->spool);
		block->size = MIN(text->length - at, SINK_BLOCK_SIZE);
		memcpy(block->data, text->data + at, block->size);
		spool_append(sink->spool, file, block);
	}
}

static void append_metadata(struct trace_sink *base, const char *trace,
			    const struct text *declarations)
{
	struct file_sink *sink = file_sink_of(base);
	append_text(sink, &get_trace(sink, trace)->metadata, declarations);
}

static void append_sidecar(struct trace_sink *base, enum sidecar sidecar, const struct text *lines)
{
	struct file_sink *sink = file_sink_of(base);
	append_text(sink, &sink->sidecars[sidecar], lines);
}

static void flush(struct trace_sink *sink)
{
	spool_wait(file_sink_of(sink)->spool);
}

/* Returns how many events were removed from the open part. */
static uint64_t trim_part(struct file_sink *sink)
{
	// The reserve must not count towards the part's size.
	if (!sink->max_part_size || ftruncate(sink->account_fd, 0) < 0)
		return 0;
	scoped_free struct spool_file **files = NULL;
	size_t count = 0;
	for (size_t i = 0; i < sink->trace_count; i++)
		for (struct file_stream *stream = TAILQ_FIRST(&sink->traces[i]->streams); stream;
		     stream = TAILQ_NEXT(stream, link))
			*array_push(files, count) = &stream->file;
	const struct size_limit *limit = sink->size_limit;
	return snapshot_trim(sink->open, files, count, sink->max_part_size,
			     ACCOUNT_SIZE + (limit ? size_limit_overhead(limit) : 0));
}

uint64_t file_sink_fit_part(struct file_sink *sink)
{
	if (sink->account_fd < 0)
		return 0;
	uint64_t trimmed_events = trim_part(sink);
	if (sink->size_limit)
		size_limit_fit(sink->size_limit, sink->open);
	return trimmed_events;
}

static struct error *write_account(struct trace_sink *base, const struct text *account)
{
	struct file_sink *sink = file_sink_of(base);
	if (!account) {
		if (ftruncate(sink->account_fd, 0) == 0)
			file_sink_reserve_account(sink);
		return NULL;
	}
	struct error *err;
	do {
		int code = file_write(sink->account_fd, account->data, account->length, 0);
		// This frees the reserve, from which the report of unwritten events takes its room.
		if (!code && ftruncate(sink->account_fd, (off_t)account->length) < 0)
			code = errno;
		err = code ? error_os(code, "cannot write '" TRACE_LOSSES_FILE "'") : NULL;
	} while (free_room_for(sink, err));
	return err;
}

static struct error *end_part(struct trace_sink *base, uint64_t events, bool is_last)
{
	struct file_sink *sink = file_sink_of(base);
	bool was_set_up = sink->account_fd >= 0;
	if (was_set_up && sink->size_limit)
		sink->exceeds_limit = !size_limit_fit(sink->size_limit, sink->open);
	else if (was_set_up)
		sink->exceeds_limit = sink->max_part_size &&
				      directory_measure(sink->open) > sink->max_part_size;
	spool_write_backlog(sink->spool, true);
	if (!numbers_parts(sink))
		retention_keep_all(sink->retention);
	else if (!was_set_up)
		abandon_numbered_part(sink);
	else if (sink->size_limit)
		size_limit_end_part(sink->size_limit, sink->open, events);
	close_indirect(&(int){ take_fd(&sink->account_fd) });
	sink->lacks_reserve = false;
	sink->open = NULL;

	struct error *err = directory_give_to_sudo_user(&sink->part);
	// A session's chunk is handed over when it has been moved to the archives.
	if (is_last || sink->scheme != PARTS_SESSION_CHUNKS)
		error_keep_first(&err, directory_give_to_sudo_user(&sink->top));
	return err;
}

struct error *file_sink_prepare_archive(struct file_sink *sink, const char *name)
{
	close_indirect(&(int){ take_fd(&sink->archive_fd) });
	return directory_make_archive(&sink->top, name, &sink->archive_fd);
}

struct error *file_sink_archive(struct file_sink *sink)
{
	scoped_fd int archive_fd = take_fd(&sink->archive_fd);
	return directory_archive(&sink->top, archive_fd);
}

struct error *file_sink_prepare_renewal(struct file_sink *sink)
{
	string_set(&sink->moved_aside, NULL);
	// The path may still lead to the same directory, with only some of the trace gone.
	directory_unlock(&sink->top);
	struct error *err = directory_reuse(&sink->renewed, sink->top.path, &sink->moved_aside);
	if (err)
		directory_destroy(&sink->renewed);
	else
		sink->on_new_trace(sink->renewed.path, sink->moved_aside);
	return err;
}

void file_sink_renew(struct file_sink *sink)
{
	error_destroy(directory_give_to_sudo_user(&sink->top));
	directory_destroy(&sink->top);
	sink->top = sink->renewed;
	sink->base.path = sink->top.path;
}

const struct trace_sink_ops file_sink_ops = {
	.accepts = accepts,
	.create = create,
	.destroy = destroy,
	.begin_part = begin_part,
	.end_part = end_part,
	.open_stream = open_stream,
	.close_stream = close_stream,
	.take_block = take_block,
	.append_packets = append_packets,
	.write_metadata = write_metadata,
	.append_metadata = append_metadata,
	.append_sidecar = append_sidecar,
	.write_account = write_account,
	.flush = flush,
};

struct file_sink *sink_as_files(struct trace_sink *sink)
{
	return sink->ops == &file_sink_ops ? file_sink_of(sink) : NULL;
}
