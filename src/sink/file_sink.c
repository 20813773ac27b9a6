/*
 * The sink that stores a recording as files in a directory. The spool does the writing, and the
 * retention deletes old pieces when a size limit or a full disk demands it.
 *
 * If a directory cannot be made, what should go there is dropped and counted, or waits in the
 * spool's backlog. A numbered chunk or a snapshot is then given up, since another part will follow
 * it. Any other part goes on, and keeps trying to make the directory.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "sink/directory.h"
#include "sink/size_limit.h"
#include "sink/trim.h"

/*
 * The empty file of losses holds this much room, which is freed at the end for a full disk's
 * account.
 */
#define RESERVE_SIZE (32 * KIB)
/* What the file of losses and the stream of unwritten events take in the end. */
#define ACCOUNT_SIZE (8 * KIB)

struct file_stream {
	struct sink_stream base;
	struct spool_file file;
	struct file_trace *trace;
	TAILQ_ENTRY(file_stream) link;
};

struct file_trace {
	char *name;
	struct spool_file metadata; /* its `dir_fd` is the trace's directory in the latest part */
	bool lacks_directory;
	TAILQ_HEAD(, file_stream) streams;
};

struct file_sink {
	struct trace_sink base;
	enum part_scheme scheme;
	void (*on_new_trace)(const char *path, const char *moved);
	struct retention *retention;
	struct spool *spool;
	struct file_trace **traces;
	size_t trace_count;

	struct directory top;	/* at the sink's path */
	struct directory part;	/* of the latest part, if that has a directory of its own */
	struct directory *open; /* `top` or `part` while a part is open, and otherwise NULL */
	unsigned numbered_parts;
	struct spool_file sidecars[SIDECAR_COUNT];
	int account_fd; /* the open part's file of losses, or -1 */
	bool lacks_reserve;
	uint64_t max_part_size; /* as it was last given to fit_part() */
	bool exceeds_limit;

	/* For a rotation that has been prepared. */
	int archive_fd;
	struct directory renewed;
};

static struct file_sink *file_sink_of(const struct trace_sink *sink)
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

static void discard(struct trace_sink *base)
{
	struct file_sink *sink = file_sink_of(base);
	if (sink->spool)
		spool_wait(sink->spool);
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
	free(base->size_limit);
	free(base->moved_aside);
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
				    directory_reuse(&sink->top, path, &sink->base.moved_aside) :
				    directory_create(&sink->top, path);
	sink->base.path = sink->top.path;
	if (!err)
		sink->on_new_trace(sink->top.path, sink->base.moved_aside);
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
		sink->base.size_limit =
			size_limit_create(options->max_size, &sink->top, sink->retention);
	struct error *err = create_top(sink, options->path);
	if (err || (err = spool_create(sink->retention, &sink->spool))) {
		discard(&sink->base);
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

static void reserve_account(struct trace_sink *base)
{
	struct file_sink *sink = file_sink_of(base);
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
	spool_wait(sink->spool);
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
		reserve_account(&sink->base);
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
		if (sink->base.size_limit)
			size_limit_begin_part(sink->base.size_limit);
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
	struct error *err = path		? directory_create(&sink->part, path) :
			    numbers_parts(sink) ? create_numbered_part(sink) :
						  NULL;
	base->part_path = sink->part.path;
	if (err || (err = create_sidecar_directory(sink)))
		spool_fail(sink->spool, err, !awaits_directories(sink));
	else if (base->size_limit)
		size_limit_fit(base->size_limit, sink->open);
}

static struct sink_trace *add_trace(struct trace_sink *base, const char *name)
{
	struct file_sink *sink = file_sink_of(base);
	struct file_trace *trace = xcalloc(1, sizeof(*trace));
	trace->name = xstrdup(name);
	trace->metadata = (struct spool_file){ .dir_fd = -1, .name = CTF_METADATA_FILE };
	TAILQ_INIT(&trace->streams);
	return (struct sink_trace *)(*array_push(sink->traces, sink->trace_count) = trace);
}

static void begin_trace(struct trace_sink *base, struct sink_trace *handle)
{
	struct file_sink *sink = file_sink_of(base);
	struct file_trace *trace = (struct file_trace *)handle;
	struct error *err = make_directory(sink, trace->name, &trace->metadata.dir_fd);
	trace->metadata.size = 0;
	trace->lacks_directory = err != NULL;
	if (err)
		spool_fail(sink->spool, err, !awaits_directories(sink));
}

static void retry_trace_directory(struct file_sink *sink, struct file_trace *trace)
{
	int fd;
	error_destroy(make_directory(sink, trace->name, &fd));
	if (fd < 0)
		return;
	spool_wait(sink->spool);
	trace->lacks_directory = false;
	trace->metadata.dir_fd = fd;
	for (struct file_stream *stream = TAILQ_FIRST(&trace->streams); stream;
	     stream = TAILQ_NEXT(stream, link))
		stream->file.dir_fd = fd;
}

/* Each directory's first failure has been reported already, so later ones are ignored. */
static void retry(struct trace_sink *base)
{
	struct file_sink *sink = file_sink_of(base);
	if (!sink->open || !awaits_directories(sink))
		return;
	if (sink->account_fd < 0)
		error_destroy(create_sidecar_directory(sink));
	for (size_t i = 0; i < sink->trace_count; i++)
		if (sink->traces[i]->lacks_directory)
			retry_trace_directory(sink, sink->traces[i]);
}

static void write_metadata(struct trace_sink *sink, struct sink_trace *trace,
			   const struct text *metadata)
{
	spool_replace(file_sink_of(sink)->spool, &((struct file_trace *)trace)->metadata, metadata);
}

static struct sink_stream *open_stream(struct trace_sink *base, struct sink_trace *trace,
				       const char *name, bool is_recycled)
{
	struct file_sink *sink = file_sink_of(base);
	struct file_stream *stream = xcalloc(1, sizeof(*stream));
	stream->trace = (struct file_trace *)trace;
	stream->file = (struct spool_file){
		.dir_fd = stream->trace->metadata.dir_fd,
		.name = xstrdup(name),
		.is_unbounded = !is_recycled && !retention_has_limit(sink->retention),
	};
	TAILQ_INSERT_TAIL(&stream->trace->streams, stream, link);
	if (is_recycled)
		retention_delete(sink->retention, stream->file.dir_fd, name);
	return &stream->base;
}

static uint64_t measure_stream(struct trace_sink *sink, struct sink_stream *stream)
{
	spool_wait(file_sink_of(sink)->spool);
	return ((struct file_stream *)stream)->file.size;
}

static void close_stream(struct trace_sink *sink, struct sink_stream *base, bool may_delete)
{
	struct file_stream *stream = (struct file_stream *)base;
	const struct spool_file *file = &stream->file;
	if (may_delete)
		retention_add(file_sink_of(sink)->retention, file->dir_fd, file->name, file->size,
			      file->events);
	TAILQ_REMOVE(&stream->trace->streams, stream, link);
	free(file->name);
	free(base->listed);
	free(stream);
}

static struct sink_block *take_block(struct trace_sink *sink)
{
	return spool_take_block(file_sink_of(sink)->spool);
}

static void append_packets(struct trace_sink *sink, struct sink_stream *stream,
			   struct sink_block *block)
{
	spool_append(file_sink_of(sink)->spool, &((struct file_stream *)stream)->file, block);
}

static void append_sidecar(struct trace_sink *base, enum sidecar sidecar, const struct text *lines)
{
	struct file_sink *sink = file_sink_of(base);
	for (size_t at = 0; at < lines->length; at += SINK_BLOCK_SIZE) {
		struct sink_block *block = spool_take_block(sink->spool);
		block->size = MIN(lines->length - at, SINK_BLOCK_SIZE);
		memcpy(block->data, lines->data + at, block->size);
		spool_append(sink->spool, &sink->sidecars[sidecar], block);
	}
}

static void flush(struct trace_sink *base, bool retries_backlog)
{
	struct file_sink *sink = file_sink_of(base);
	spool_wait(sink->spool);
	if (retries_backlog)
		spool_write_backlog(sink->spool, false);
}

/* Returns how many events were removed from the open part. */
static uint64_t trim_part(struct file_sink *sink)
{
	// The reserve must not count towards the part's size.
	if (!sink->max_part_size || ftruncate(sink->account_fd, 0) < 0)
		return 0;
	scoped_free struct trim_target *targets = NULL;
	size_t count = 0;
	for (size_t i = 0; i < sink->trace_count; i++)
		for (struct file_stream *stream = TAILQ_FIRST(&sink->traces[i]->streams); stream;
		     stream = TAILQ_NEXT(stream, link))
			*array_push(targets, count) =
				(struct trim_target){ &stream->file, &stream->base };
	const struct size_limit *limit = sink->base.size_limit;
	return snapshot_trim(sink->open, targets, count, sink->max_part_size,
			     ACCOUNT_SIZE + (limit ? size_limit_overhead(limit) : 0));
}

static uint64_t fit_part(struct trace_sink *base, uint64_t max_part_size)
{
	struct file_sink *sink = file_sink_of(base);
	spool_resume(sink->spool);
	sink->max_part_size = max_part_size;
	if (sink->account_fd < 0)
		return 0;
	uint64_t trimmed_events = trim_part(sink);
	if (base->size_limit)
		size_limit_fit(base->size_limit, sink->open);
	return trimmed_events;
}

static struct error *write_account(struct trace_sink *base, const struct text *account)
{
	struct file_sink *sink = file_sink_of(base);
	if (!account) {
		if (ftruncate(sink->account_fd, 0) == 0)
			reserve_account(base);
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
	if (was_set_up && base->size_limit)
		sink->exceeds_limit = !size_limit_fit(base->size_limit, sink->open);
	else if (was_set_up)
		sink->exceeds_limit = sink->max_part_size &&
				      directory_measure(sink->open) > sink->max_part_size;
	spool_write_backlog(sink->spool, true);
	if (!numbers_parts(sink))
		retention_keep_all(sink->retention);
	else if (!was_set_up)
		abandon_numbered_part(sink);
	else if (base->size_limit)
		size_limit_end_part(base->size_limit, sink->open, events);
	close_indirect(&(int){ take_fd(&sink->account_fd) });
	sink->lacks_reserve = false;
	sink->open = NULL;

	struct error *err = directory_give_to_sudo_user(&sink->part);
	// A session's chunk is handed over when it has been moved to the archives.
	if (is_last || sink->scheme != PARTS_SESSION_CHUNKS)
		error_keep_first(&err, directory_give_to_sudo_user(&sink->top));
	return err;
}

static struct sink_status get_status(struct trace_sink *base)
{
	struct file_sink *sink = file_sink_of(base);
	struct sink_status status = spool_status(sink->spool);
	status.takes_account = sink->account_fd >= 0;
	status.lacks_reserve = sink->lacks_reserve;
	return status;
}

static struct sink_usage get_usage(struct trace_sink *base)
{
	struct file_sink *sink = file_sink_of(base);
	struct retention_state state = retention_state(sink->retention);
	return (struct sink_usage){ sink->numbered_parts, state.deleted_events,
				    state.bytes_when_full != 0, sink->exceeds_limit };
}

static bool take_losses(struct trace_sink *base, struct sink_trace *trace, struct sink_losses *ret)
{
	struct file_sink *sink = file_sink_of(base);
	const struct spool_file *metadata = &((struct file_trace *)trace)->metadata;
	spool_wait(sink->spool);
	if (!metadata->size)
		spool_write_backlog(sink->spool, false);
	if (!metadata->size)
		return false;
	*ret = spool_take_losses(sink->spool);
	return true;
}

static void clear_failure(struct trace_sink *base, bool drops_losses)
{
	struct file_sink *sink = file_sink_of(base);
	if (drops_losses)
		spool_take_losses(sink->spool);
	spool_clear_failure(sink->spool);
}

static struct error *prepare_renewal(struct file_sink *sink)
{
	string_set(&sink->base.moved_aside, NULL);
	// The path may still lead to the same directory, with only some of the trace gone.
	directory_unlock(&sink->top);
	struct error *err =
		directory_reuse(&sink->renewed, sink->top.path, &sink->base.moved_aside);
	if (err)
		directory_destroy(&sink->renewed);
	else
		sink->on_new_trace(sink->renewed.path, sink->base.moved_aside);
	return err;
}

static struct error *prepare_rotation(struct trace_sink *base, enum sink_rotation rotation,
				      const char *name)
{
	struct file_sink *sink = file_sink_of(base);
	close_indirect(&(int){ take_fd(&sink->archive_fd) });
	if (rotation == SINK_ARCHIVE)
		return directory_make_archive(&sink->top, name, &sink->archive_fd);
	return rotation == SINK_RENEW ? prepare_renewal(sink) : NULL;
}

static struct error *rotate(struct trace_sink *base, enum sink_rotation rotation)
{
	struct file_sink *sink = file_sink_of(base);
	struct error *err = NULL;
	if (rotation == SINK_ARCHIVE) {
		scoped_fd int archive_fd = take_fd(&sink->archive_fd);
		if ((err = directory_archive(&sink->top, archive_fd)))
			spool_fail(sink->spool, error_new("%s", err->message), true);
	} else if (rotation == SINK_CLEAR) {
		directory_empty(&sink->top);
	} else {
		error_destroy(directory_give_to_sudo_user(&sink->top));
		directory_destroy(&sink->top);
		sink->top = sink->renewed;
		base->path = sink->top.path;
	}
	return err;
}

static bool is_intact(const struct trace_sink *base)
{
	return directory_is_intact(&file_sink_of(base)->top);
}

static void unlock(const struct trace_sink *base)
{
	directory_unlock(&file_sink_of(base)->top);
}

const struct trace_sink_ops file_sink_ops = {
	.accepts = accepts,
	.create = create,
	.destroy = destroy,
	.add_trace = add_trace,
	.write_metadata = write_metadata,
	.open_stream = open_stream,
	.close_stream = close_stream,
	.take_block = take_block,
	.append_packets = append_packets,
	.append_sidecar = append_sidecar,
	.begin_part = begin_part,
	.begin_trace = begin_trace,
	.measure_stream = measure_stream,
	.flush = flush,
	.fit_part = fit_part,
	.end_part = end_part,
	.discard = discard,
	.status = get_status,
	.usage = get_usage,
	.retry = retry,
	.write_account = write_account,
	.reserve_account = reserve_account,
	.take_losses = take_losses,
	.clear_failure = clear_failure,
	.prepare_rotation = prepare_rotation,
	.rotate = rotate,
	.is_intact = is_intact,
	.unlock = unlock,
};
