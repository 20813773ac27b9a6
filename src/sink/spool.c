#include "sink/spool.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/queue.h>

#include "base/memory_limit.h"
#include "base/parallel.h"
#include "base/priority.h"
#include "base/units.h"

enum {
	/* The room after a block is for padding it, and for packets_prepend_empty(). */
	BLOCK_MEMORY_SIZE = SINK_BLOCK_SIZE + 2 * DIRECT_ALIGN,
	/* The spool usually has up to this many blocks for each thread that could fill them. */
	BLOCKS_PER_THREAD = 8,
	/* Beyond two threads' blocks, the spool takes at most this fraction of the memory. */
	MEMORY_SHARE = 64,
	/* A block that announces a sequel wakes no thread until this many blocks wait. */
	BLOCKS_WORTH_A_WRITE = 8,
};

/* The most memory for the blocks that are needed only while a direct write is under way. */
#define STALL_MEMORY_MAX (64 * MIB)
/* For how long the spool keeps the blocks that it needed only in a stall. */
#define SPARE_PERIOD NS_PER_S
/* For how long writes go through the page cache once the disk has fallen behind. */
#define CACHED_PERIOD NS_PER_S
/* A disk that has taken this long for one write may well stall for longer than the blocks last. */
#define STALL_TIME (200 * NS_PER_MS)
#define CACHED_PERIOD_AFTER_STALL (60 * NS_PER_S)

struct job {
	struct sink_block block; /* first, so that a block leads to its job */
	struct spool_file *file;
	struct text replacement;
	TAILQ_ENTRY(job) link;
};

TAILQ_HEAD(job_list, job);

struct spool {
	struct file_writer writer;

	pthread_mutex_t lock; /* protects the members below, and each file's `is_busy` */
	pthread_cond_t queued;
	pthread_cond_t finished;
	struct job_list free; /* a stack, so that the same few blocks stay in the cache */
	struct job_list queue;
	size_t queued_count;
	size_t job_count; /* all the jobs that exist */
	size_t usual_job_limit, stall_job_limit;
	uint64_t stalled_at; /* when more than the usual number of jobs were last in use */

	pthread_t *threads;
	size_t thread_count, thread_limit;
	size_t idle_count;     /* the threads that wait for a job */
	size_t running_count;  /* the threads that are writing */
	size_t direct_count;   /* the threads that are writing directly */
	bool is_exclusive;     /* the one write that is running must run alone */
	uint64_t cached_until; /* no write is direct before this time */
	bool ending;
};

static void job_destroy(struct job *job)
{
	munmap(job->block.data, BLOCK_MEMORY_SIZE);
	free(job);
}

/* Returns NULL if there is no memory. The block is a mapping, so that freeing it has an effect. */
static struct job *job_create(void)
{
	char *data = mmap(NULL, BLOCK_MEMORY_SIZE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (data == MAP_FAILED)
		return NULL;
	// A child needs no copy, and must not share pages that a direct write is reading.
	madvise(data, BLOCK_MEMORY_SIZE, MADV_DONTFORK);
	struct job *job = xcalloc(1, sizeof(*job));
	job->block.data = data;
	return job;
}

/*
 * Returns whether a job may be written while other such jobs are. A block without events reports a
 * loss, and tells a recovery that the events before that loss are on the disk, so it must wait.
 */
static bool can_overlap(const struct spool *spool, const struct job *job)
{
	return job->block.events && job->file->is_unbounded && !spool->writer.backlog_count;
}

/* Returns the first job that may start now, or NULL. */
static struct job *find_job(const struct spool *spool)
{
	struct job *job = spool->is_exclusive ? NULL : TAILQ_FIRST(&spool->queue);
	if (job && !spool->running_count)
		return job;
	for (; job && can_overlap(spool, job); job = TAILQ_NEXT(job, link))
		if (!job->file->is_busy)
			return job;
	return NULL;
}

/* Takes `first` out of the queue, with the next blocks of events for its file that may join it. */
static void take_batch(struct spool *spool, struct job *first, struct block_batch *ret)
{
	bool may_overtake = can_overlap(spool, first);
	ret->count = 0;
	for (struct job *job = first, *next; job && ret->count < DIRECT_BLOCKS_MAX; job = next) {
		next = TAILQ_NEXT(job, link);
		if (job == first || (job->file == first->file && job->block.events)) {
			TAILQ_REMOVE(&spool->queue, job, link);
			spool->queued_count--;
			ret->blocks[ret->count++] = &job->block;
		} else if (!may_overtake || !can_overlap(spool, job)) {
			break;
		}
		if (!first->block.events)
			break;
	}
	spool->is_exclusive = !may_overtake;
	spool->running_count++;
	first->file->is_busy = true;
}

static void finish_batch(struct spool *spool, const struct block_batch *batch)
{
	((struct job *)batch->blocks[0])->file->is_busy = false;
	spool->is_exclusive = false;
	spool->running_count--;
	for (size_t i = batch->count; i-- > 0;)
		TAILQ_INSERT_HEAD(&spool->free, (struct job *)batch->blocks[i], link);
	pthread_cond_broadcast(&spool->finished);
}

/* Returns whether the batch was written. Is called with the lock, and releases it meanwhile. */
static bool try_direct_write(struct spool *spool, const struct block_batch *batch)
{
	const struct job *first = (const struct job *)batch->blocks[0];
	uint64_t start = clock_ns(CLOCK_MONOTONIC);
	if (spool->queued_count > spool->stall_job_limit / 2)
		spool->cached_until = MAX(spool->cached_until, start + CACHED_PERIOD);
	if (!first->block.events || start < spool->cached_until)
		return false;
	spool->direct_count++;
	// Whoever waits for a block may now allocate one.
	pthread_cond_broadcast(&spool->finished);
	pthread_mutex_unlock(&spool->lock);
	enum direct_outcome outcome = file_writer_put_directly(&spool->writer, first->file, batch);
	uint64_t end = clock_ns(CLOCK_MONOTONIC);
	pthread_mutex_lock(&spool->lock);
	spool->direct_count--;
	if (outcome == DIRECT_UNSUPPORTED)
		spool->cached_until = UINT64_MAX;
	else if (end - start > STALL_TIME)
		spool->cached_until = MAX(spool->cached_until, end + CACHED_PERIOD_AFTER_STALL);
	return outcome == DIRECT_WRITTEN;
}

static void write_job(struct spool *spool, struct job *job, struct evictor *evictor)
{
	const struct sink_block *block = &job->block;
	if (block->packets)
		file_writer_put_packets(&spool->writer, job->file, block, evictor);
	else if (job->replacement.data)
		file_writer_put_text(&spool->writer, job->file, &job->replacement, true);
	else
		file_writer_put_text(&spool->writer, job->file,
				     &(struct text){ .data = block->data, .length = block->size },
				     false);
	text_destroy(&job->replacement);
}

static void *run_thread(void *argument);

static int start_thread(struct spool *spool)
{
	int code = pthread_create(&spool->threads[spool->thread_count], NULL, run_thread, spool);
	spool->thread_count += !code;
	return code;
}

/* Returns whether an idle thread should be woken. Starts a thread if the others fall behind. */
static bool needs_thread(struct spool *spool)
{
	if (!find_job(spool))
		return false;
	if (spool->running_count == spool->thread_count && !spool->ending &&
	    spool->queued_count >= BLOCKS_WORTH_A_WRITE &&
	    spool->thread_count < spool->thread_limit && start_thread(spool) != 0)
		spool->thread_limit = spool->thread_count;
	return spool->idle_count;
}

/* Frees the blocks that only a stall has needed, once that stall is long over. */
static void free_spare_jobs(struct spool *spool)
{
	if (spool->job_count <= spool->usual_job_limit ||
	    clock_ns(CLOCK_MONOTONIC) < spool->stalled_at + SPARE_PERIOD)
		return;
	for (struct job *job; spool->job_count > spool->usual_job_limit &&
			      (job = TAILQ_LAST(&spool->free, job_list));
	     spool->job_count--) {
		TAILQ_REMOVE(&spool->free, job, link);
		job_destroy(job);
	}
}

static void await_job(struct spool *spool)
{
	free_spare_jobs(spool);
	spool->idle_count++;
	if (spool->job_count > spool->usual_job_limit) {
		struct timespec until = timespec_of(clock_ns(CLOCK_MONOTONIC) + SPARE_PERIOD);
		pthread_cond_clockwait(&spool->queued, &spool->lock, CLOCK_MONOTONIC, &until);
	} else {
		pthread_cond_wait(&spool->queued, &spool->lock);
	}
	spool->idle_count--;
}

static void *run_thread(void *argument)
{
	struct spool *spool = argument;
	scoped(priority_leave) struct priority_member member;
	priority_join(&member, true);
	pthread_setname_np(pthread_self(), "weft-write");
	scoped(evictor_destroy) struct evictor evictor = { 0 };
	pthread_mutex_lock(&spool->lock);
	while (!spool->ending) {
		struct job *first = find_job(spool);
		if (!first) {
			await_job(spool);
			continue;
		}
		struct block_batch batch;
		take_batch(spool, first, &batch);
		if (needs_thread(spool))
			pthread_cond_signal(&spool->queued);
		if (!try_direct_write(spool, &batch)) {
			pthread_mutex_unlock(&spool->lock);
			for (size_t i = 0; i < batch.count; i++)
				write_job(spool, (struct job *)batch.blocks[i], &evictor);
			pthread_mutex_lock(&spool->lock);
		}
		finish_batch(spool, &batch);
	}
	pthread_mutex_unlock(&spool->lock);
	return NULL;
}

struct error *spool_create(struct retention *retention, struct delivery *delivery,
			   struct spool **ret)
{
	struct spool *spool = xcalloc(1, sizeof(*spool));
	spool->writer = (struct file_writer){ retention, .delivery = delivery };
	pthread_mutex_init(&spool->lock, NULL);
	pthread_cond_init(&spool->queued, NULL);
	pthread_cond_init(&spool->finished, NULL);
	TAILQ_INIT(&spool->free);
	TAILQ_INIT(&spool->queue);
	spool->thread_limit = parallel_thread_limit();
	spool->threads = xcalloc(spool->thread_limit, sizeof(*spool->threads));
	size_t least = 2 * (size_t)BLOCKS_PER_THREAD;
	size_t most = least + memory_limit() / MEMORY_SHARE / SINK_BLOCK_SIZE;
	spool->usual_job_limit = MAX(MIN(BLOCKS_PER_THREAD * spool->thread_limit, most), least);
	spool->stall_job_limit =
		MIN(spool->usual_job_limit + STALL_MEMORY_MAX / SINK_BLOCK_SIZE, most);

	pthread_mutex_lock(&spool->lock);
	int code = start_thread(spool);
	pthread_mutex_unlock(&spool->lock);
	if (code) {
		spool_destroy(spool);
		return error_os(code, "cannot start a thread to write the trace");
	}
	*ret = spool;
	return NULL;
}

void spool_destroy(struct spool *spool)
{
	if (!spool)
		return;
	spool_wait(spool);
	pthread_mutex_lock(&spool->lock);
	spool->ending = true;
	pthread_cond_broadcast(&spool->queued);
	pthread_mutex_unlock(&spool->lock);
	for (size_t i = 0; i < spool->thread_count; i++)
		pthread_join(spool->threads[i], NULL);
	for (struct job *job = TAILQ_FIRST(&spool->free), *next; job; job = next) {
		next = TAILQ_NEXT(job, link);
		job_destroy(job);
	}
	file_writer_destroy(&spool->writer);
	free(spool->threads);
	free(spool);
}

/* Returns a free job or a new one, or NULL if the caller must wait for a write to finish. */
static struct job *obtain_job(struct spool *spool)
{
	if (spool->queued_count >= spool->usual_job_limit)
		spool->stalled_at = clock_ns(CLOCK_MONOTONIC);
	struct job *job = TAILQ_FIRST(&spool->free);
	if (job) {
		TAILQ_REMOVE(&spool->free, job, link);
		return job;
	}
	// A write through the page cache waits for a CPU, which more blocks would not help.
	size_t limit = spool->direct_count ? spool->stall_job_limit : spool->usual_job_limit;
	job = spool->job_count < limit ? job_create() : NULL;
	if (!job && spool->job_count < BLOCKS_PER_THREAD)
		exit_out_of_memory();
	spool->job_count += job != NULL;
	return job;
}

struct sink_block *spool_take_block(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	struct job *job;
	while (!(job = obtain_job(spool))) {
		if (needs_thread(spool))
			pthread_cond_signal(&spool->queued);
		pthread_cond_wait(&spool->finished, &spool->lock);
	}
	pthread_mutex_unlock(&spool->lock);
	*job = (struct job){ .block.data = job->block.data };
	return &job->block;
}

void spool_append(struct spool *spool, struct spool_file *file, struct sink_block *block)
{
	struct job *job = (struct job *)block;
	job->file = file;
	pthread_mutex_lock(&spool->lock);
	if (block->size || job->replacement.data) {
		TAILQ_INSERT_TAIL(&spool->queue, job, link);
		spool->queued_count++;
	} else {
		TAILQ_INSERT_HEAD(&spool->free, job, link);
		pthread_cond_broadcast(&spool->finished);
	}
	bool wakes = (!block->has_sequel || spool->queued_count >= BLOCKS_WORTH_A_WRITE) &&
		     needs_thread(spool);
	pthread_mutex_unlock(&spool->lock);
	if (wakes)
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
	if (needs_thread(spool))
		pthread_cond_signal(&spool->queued);
	while (spool->queued_count || spool->running_count)
		pthread_cond_wait(&spool->finished, &spool->lock);
	pthread_mutex_unlock(&spool->lock);
}

void spool_write_backlog(struct spool *spool, bool is_last_try)
{
	spool_wait(spool);
	file_writer_retry_backlog(&spool->writer, is_last_try);
}
