#include "sink/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"
#include "sink/page_cache_evictor.h"

enum { JOBS = 16 };

/* Files are taken to fill whole blocks of this size. */
#define DISK_BLOCK_SIZE (4 * KIB)
/* Beyond this, the further lines of a sidecar file are dropped, which counts as a failure. */
#define BACKLOG_FILE_MAX (16 * MIB)

/* What could not yet be written to a file that packets depend on. */
struct backlog_entry {
	struct spool_file *file;
	struct text contents;
	bool is_replacement;
};

struct job {
	struct sink_block block; /* first, so that a block leads to its job */
	struct spool_file *file;
	struct text replacement;
	struct job *next;
};

struct spool {
	struct retention *retention;
	struct delivery *delivery;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t queued;
	pthread_cond_t finished;
	struct job jobs[JOBS];
	struct job *free;  /* a stack, so that the same few blocks stay in the cache */
	struct job *queue; /* the first job stays here while it is being written */
	bool ending;
	struct backlog_entry *backlog;
	size_t backlog_count;
	bool has_unreported_backlog; /* the backlog holds a write whose failure is not counted */
	struct evictor evictor;
};

/* Returns 0 or an errno. */
static int append(struct spool *spool, struct spool_file *file, const char *bytes, size_t size)
{
	// Opening costs little beside a block, and a trace may have more streams than descriptors.
	int flags = O_WRONLY | O_CLOEXEC | O_NOFOLLOW | (file->base.size ? 0 : O_CREAT | O_EXCL);
	int fd = openat(file->dir_fd, file->name, flags, 0600);
	if (fd < 0)
		return errno;
	int code = file_write(fd, bytes, size, file->base.size);
	if (!code)
		file->evicted =
			evictor_advance(&spool->evictor, fd, file->evicted, file->base.size);
	// NFS reports a full disk only when the file is closed.
	if (close(fd) < 0 && !code)
		code = errno;
	// A torn packet would make Babeltrace refuse the whole trace.
	if (code && !file->base.size) {
		unlinkat(file->dir_fd, file->name, 0);
	} else if (code) {
		scoped_fd int again = openat(file->dir_fd, file->name, flags);
		(void)!ftruncate(again, file->base.size);
	}
	return code;
}

static int64_t size_on_disk(off_t size)
{
	return (int64_t)roundup((uint64_t)size, DISK_BLOCK_SIZE);
}

/*
 * Appends to a file or replaces it, and deletes old pieces of the recording if that needs room.
 * `event_bytes` is the size of the events that wait for this write, or 0.
 */
static struct error *write_file(struct spool *spool, struct spool_file *file,
				const struct text *contents, bool is_replacement,
				uint64_t event_bytes)
{
	off_t before = file->base.size,
	      after = (is_replacement ? 0 : before) + (off_t)contents->length;
	int64_t growth = size_on_disk(after) - size_on_disk(before);
	// A file and its replacement both exist for a moment.
	retention_make_room(spool->retention, is_replacement ? size_on_disk(after) : growth,
			    event_bytes != 0);
	int code;
	do
		code = is_replacement ? file_replace(file->dir_fd, file->name, contents) :
					append(spool, file, contents->data, contents->length);
	while (is_disk_full(code) && !file->is_unbounded &&
	       retention_free_disk(spool->retention, file->dir_fd, event_bytes));
	if (code)
		return error_os(code, "cannot write '%s'", file->name);
	file->base.size = after;
	if (!file->is_unbounded)
		retention_note_write(spool->retention, growth, 0);
	delivery_note_stored(spool->delivery, after - before, 0);
	return NULL;
}

/* Returns false if the backlog has no room for the contents, which are then dropped. */
static bool add_to_backlog(struct spool *spool, struct spool_file *file,
			   const struct text *contents, bool is_replacement)
{
	struct backlog_entry *entry = spool->backlog;
	size_t index = 0;
	while (index < spool->backlog_count && entry[index].file != file)
		index++;
	if (index == spool->backlog_count)
		*array_push(spool->backlog, spool->backlog_count) =
			(struct backlog_entry){ file, .is_replacement = is_replacement };
	entry = &spool->backlog[index];
	if (is_replacement)
		entry->contents.length = 0;
	if (entry->contents.length >= BACKLOG_FILE_MAX)
		return false;
	text_add(&entry->contents, contents->data, contents->length);
	return true;
}

static struct error *write_backlog(struct spool *spool, uint64_t event_bytes)
{
	for (size_t i = 0; i < spool->backlog_count;) {
		struct backlog_entry *entry = &spool->backlog[i];
		if (entry->file->dir_fd < 0) {
			i++;
			continue;
		}
		struct error *err = write_file(spool, entry->file, &entry->contents,
					       entry->is_replacement, event_bytes);
		if (err)
			return err;
		text_destroy(&entry->contents);
		memmove(entry, entry + 1, (--spool->backlog_count - i) * sizeof(*entry));
	}
	return NULL;
}

static void drop_backlog(struct spool *spool)
{
	while (spool->backlog_count)
		text_destroy(&spool->backlog[--spool->backlog_count].contents);
}

static struct text block_contents(const struct sink_block *block)
{
	return (struct text){ .data = block->data, .length = block->size };
}

static struct error *write_packets(struct spool *spool, struct spool_file *file,
				   const struct sink_block *block)
{
	uint64_t event_bytes = block->events ? block->size : 0;
	struct error *err = block->reports_unwritten ?
				    NULL :
				    write_backlog(spool, file->is_unbounded ? 0 : event_bytes);
	if (err)
		return err;
	struct text contents = block_contents(block);
	struct missing_packets missing = file->missing;
	if (missing.count && !file->base.size) {
		packets_prepend_empty(contents.data, contents.length, missing.discarded);
		contents.length += EMPTY_PACKET_SIZE;
		missing.count--;
	}
	if (file->missing.count)
		packets_close_gap(contents.data, contents.length, missing);
	if ((err = write_file(spool, file, &contents, false, event_bytes)))
		return err;
	file->missing = missing;
	file->events += block->events;
	delivery_note_stored(spool->delivery, 0, block->events);
	if (!file->is_unbounded)
		retention_note_write(spool->retention, 0, block->events);
	return NULL;
}

static struct error *write_job(struct spool *spool, struct job *job)
{
	if (job->block.packets)
		return write_packets(spool, job->file, &job->block);
	bool is_replacement = job->replacement.data;
	struct text contents = is_replacement ? job->replacement : block_contents(&job->block);
	if (!contents.length)
		return NULL;
	bool is_kept = add_to_backlog(spool, job->file, &contents, is_replacement);
	struct error *err = write_backlog(spool, 0);
	if (!is_kept) {
		int code = err ? err->code : ENOBUFS;
		error_destroy(err);
		return error_os(code, "cannot write '%s', and some of its lines are lost",
				job->file->name);
	}
	// The events that follow may get an old part deleted, so nothing has failed yet.
	struct retention_state retained = retention_state(spool->retention);
	if (!err || !is_disk_full(err->code) || !retention_has_limit(spool->retention) ||
	    retained.bytes == retained.open_bytes)
		return err;
	error_destroy(err);
	spool->has_unreported_backlog = true;
	return NULL;
}

static void job_run(struct spool *spool, struct job *job)
{
	bool is_halted = delivery_status(spool->delivery).is_halted;
	struct error *err = is_halted ? NULL : write_job(spool, job);
	if (err || is_halted) {
		job->file->missing.count += job->block.packets;
		job->file->missing.discarded += job->block.discarded;
		delivery_note_failure(spool->delivery, err, false);
		delivery_note_dropped(spool->delivery, &job->block);
	}
	text_destroy(&job->replacement);
}

static void *spool_run(void *argument)
{
	struct spool *spool = argument;
	// Waking must not take the CPU from a traced thread. A policy that the user chose stays.
	if (sched_getscheduler(0) == SCHED_OTHER)
		sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){ 0 });
	pthread_mutex_lock(&spool->lock);
	while (spool->queue || !spool->ending) {
		struct job *job = spool->queue;
		if (!job) {
			pthread_cond_wait(&spool->queued, &spool->lock);
			continue;
		}
		pthread_mutex_unlock(&spool->lock);
		job_run(spool, job);
		pthread_mutex_lock(&spool->lock);
		spool->queue = job->next;
		job->next = spool->free;
		spool->free = job;
		pthread_cond_signal(&spool->finished);
	}
	pthread_mutex_unlock(&spool->lock);
	return NULL;
}

struct error *spool_create(struct retention *retention, struct delivery *delivery,
			   struct spool **ret)
{
	scoped_free struct spool *spool = xcalloc(1, sizeof(*spool));
	pthread_mutex_init(&spool->lock, NULL);
	pthread_cond_init(&spool->queued, NULL);
	pthread_cond_init(&spool->finished, NULL);
	for (int i = 0; i < JOBS; i++) {
		spool->jobs[i].next = spool->free;
		spool->free = &spool->jobs[i];
	}
	spool->retention = retention;
	spool->delivery = delivery;
	int code = pthread_create(&spool->thread, NULL, spool_run, spool);
	if (code)
		return error_os(code, "cannot start a thread to write the trace");
	*ret = take_ptr(&spool);
	return NULL;
}

void spool_destroy(struct spool *spool)
{
	if (!spool)
		return;
	pthread_mutex_lock(&spool->lock);
	spool->ending = true;
	pthread_cond_signal(&spool->queued);
	pthread_mutex_unlock(&spool->lock);
	pthread_join(spool->thread, NULL);
	evictor_destroy(&spool->evictor);
	for (int i = 0; i < JOBS; i++)
		free(spool->jobs[i].block.data);
	drop_backlog(spool);
	free(spool->backlog);
	free(spool);
}

struct sink_block *spool_take_block(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	while (!spool->free)
		pthread_cond_wait(&spool->finished, &spool->lock);
	struct job *job = spool->free;
	spool->free = job->next;
	pthread_mutex_unlock(&spool->lock);

	// The spare room is for packets_prepend_empty().
	char *data = job->block.data ? job->block.data :
				       xrealloc(NULL, SINK_BLOCK_SIZE + EMPTY_PACKET_SIZE);
	*job = (struct job){ .block.data = data };
	return &job->block;
}

void spool_append(struct spool *spool, struct spool_file *file, struct sink_block *block)
{
	struct job *job = (struct job *)block;
	job->file = file;
	pthread_mutex_lock(&spool->lock);
	struct job **last = &spool->queue;
	while (*last)
		last = &(*last)->next;
	*last = job;
	pthread_mutex_unlock(&spool->lock);
	pthread_cond_signal(&spool->queued);
}

void spool_replace(struct spool *spool, struct spool_file *file, const struct text *contents)
{
	struct sink_block *block = spool_take_block(spool);
	text_add(&((struct job *)block)->replacement, contents->data, contents->length);
	spool_append(spool, file, block);
}

void spool_wait(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	while (spool->queue)
		pthread_cond_wait(&spool->finished, &spool->lock);
	pthread_mutex_unlock(&spool->lock);
}

void spool_write_backlog(struct spool *spool, bool is_last_try)
{
	spool_wait(spool);
	struct error *err = write_backlog(spool, 0);
	if (err && is_last_try && spool->has_unreported_backlog)
		delivery_note_failure(spool->delivery, take_ptr(&err), false);
	error_destroy(err);
	if (is_last_try) {
		drop_backlog(spool);
		spool->has_unreported_backlog = false;
	}
}
