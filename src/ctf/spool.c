#include "ctf/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "ctf/evictor.h"

enum { JOBS = 16 };

struct job {
	struct spool_block block; /* first, so that a block leads to its job */
	struct spool_file *file;
	struct text replacement;
	struct job *next;
};

struct spool {
	spool_sink *sink;
	void *argument;
	uint64_t given;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t queued;
	pthread_cond_t finished;
	struct job jobs[JOBS];
	struct job *free;  /* a stack, so that the same few blocks stay in the cache */
	struct job *queue; /* its first stays there while it is written */
	bool halted;
	bool ending;
	struct error *failure;
	struct spool_state state;
	struct evictor evictor;
};

static struct error *append(struct spool *spool, struct spool_file *file,
			    const struct spool_block *block)
{
	// Opening costs little beside a block, and a trace may have more streams than descriptors.
	int flags = O_WRONLY | O_CLOEXEC | O_NOFOLLOW | (file->size ? 0 : O_CREAT | O_EXCL);
	int fd = openat(file->dir_fd, file->name, flags, 0600);
	if (fd < 0)
		return error_os(errno, "cannot write '%s'", file->name);
	int code = file_write(fd, block->data, block->size, file->size);
	// A torn packet would make Babeltrace refuse the whole trace.
	if (code && !file->size)
		unlinkat(file->dir_fd, file->name, 0);
	else if (code && ftruncate(fd, file->size) < 0)
		code = errno;
	if (!code)
		file->evicted = evictor_offer(&spool->evictor, fd, file->evicted, file->size);
	if (close(fd) < 0 && !code)
		code = errno;
	if (code)
		return error_os(code, "cannot write '%s'", file->name);
	file->size += (off_t)block->size;
	return NULL;
}

static struct error *replace(struct spool_file *file, const struct text *contents)
{
	int code = file_replace(file->dir_fd, file->name, contents);
	if (code)
		return error_os(code, "cannot write '%s'", file->name);
	file->size = (off_t)contents->length;
	return NULL;
}

static void halt(struct spool *spool, struct error *err)
{
	spool->halted = true;
	error_keep(&spool->failure, err);
	spool->state.failure = spool->failure;
}

/* Called with the lock, which it lets go of while writing. */
static void job_run(struct spool *spool, struct job *job)
{
	off_t before = job->file->size;
	bool dropped = spool->halted;
	if (!dropped) {
		pthread_mutex_unlock(&spool->lock);
		struct error *err = job->replacement.data ? replace(job->file, &job->replacement) :
							    append(spool, job->file, &job->block);
		pthread_mutex_lock(&spool->lock);
		dropped = err;
		if (err)
			halt(spool, err);
	}
	spool->state.bytes += job->file->size - before;
	for (int loss = 0; dropped && loss < LOSS_COUNT; loss++)
		spool->state.unwritten[loss] += job->block.stake[loss];
	uint64_t *since = &spool->state.unwritten_since;
	if (dropped && job->block.since && (!*since || job->block.since < *since))
		*since = job->block.since;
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
		job_run(spool, job);
		spool->queue = job->next;
		job->next = spool->free;
		spool->free = job;
		pthread_cond_signal(&spool->finished);
	}
	pthread_mutex_unlock(&spool->lock);
	return NULL;
}

struct error *spool_create(spool_sink *sink, void *argument, struct spool **ret)
{
	scoped_free struct spool *spool = xcalloc(1, sizeof(*spool));
	pthread_mutex_init(&spool->lock, NULL);
	pthread_cond_init(&spool->queued, NULL);
	pthread_cond_init(&spool->finished, NULL);
	for (int i = 0; i < JOBS; i++) {
		spool->jobs[i].next = spool->free;
		spool->free = &spool->jobs[i];
	}
	spool->sink = sink;
	spool->argument = argument;
	int code = sink ? 0 : pthread_create(&spool->thread, NULL, spool_run, spool);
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
	if (!spool->sink)
		pthread_join(spool->thread, NULL);
	evictor_destroy(&spool->evictor);
	for (int i = 0; i < JOBS; i++)
		free(spool->jobs[i].block.data);
	error_destroy(spool->failure);
	free(spool);
}

struct spool_block *spool_take(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	while (!spool->free)
		pthread_cond_wait(&spool->finished, &spool->lock);
	struct job *job = spool->free;
	spool->free = job->next;
	pthread_mutex_unlock(&spool->lock);

	char *data = job->block.data ? job->block.data : xrealloc(NULL, SPOOL_BLOCK_SIZE);
	*job = (struct job){ .block.data = data };
	return &job->block;
}

void spool_append(struct spool *spool, struct spool_file *file, struct spool_block *block)
{
	struct job *job = (struct job *)block;
	job->file = file;
	spool->given += block->size;
	if (spool->sink) {
		const struct text *whole = job->replacement.data ? &job->replacement : NULL;
		spool->sink(spool->argument, file, whole ? whole->data : block->data,
			    whole ? whole->length : block->size, whole);
		text_destroy(&job->replacement);
		job->next = spool->free;
		spool->free = job;
		return;
	}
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
	struct spool_block *block = spool_take(spool);
	text_add(&((struct job *)block)->replacement, contents->data, contents->length);
	spool_append(spool, file, block);
}

void spool_fail(struct spool *spool, struct error *err)
{
	pthread_mutex_lock(&spool->lock);
	halt(spool, err);
	pthread_mutex_unlock(&spool->lock);
}

uint64_t spool_given(const struct spool *spool)
{
	return spool->given;
}

void spool_wait(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	while (spool->queue)
		pthread_cond_wait(&spool->finished, &spool->lock);
	pthread_mutex_unlock(&spool->lock);
}

struct spool_state spool_state(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	struct spool_state state = spool->state;
	pthread_mutex_unlock(&spool->lock);
	return state;
}

void spool_resume(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	spool->halted = false;
	pthread_mutex_unlock(&spool->lock);
}

void spool_forgive(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	spool->halted = false;
	error_destroy(take_ptr(&spool->failure));
	spool->state.failure = NULL;
	pthread_mutex_unlock(&spool->lock);
}
