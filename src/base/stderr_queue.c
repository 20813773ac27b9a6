#include "base/stderr_queue.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/stop_signals.h"
#include "base/units.h"

enum { SETTLE_MS = 100, UNINTERRUPTIBLE_MS = 1000 };

struct entry {
	struct entry *next;
	size_t length;
	char text[];
};

/*
 * The main thread allocates and frees all entries. So the writer never holds a lock of malloc,
 * which a child that is made with clone() would inherit.
 */
static struct {
	_Atomic pid_t owner; /* the process that queues its texts, or 0 */
	bool has_writer;
	pthread_t writer;
	struct entry *oldest, *newest; /* the ends of the list, which begins with written entries */

	pthread_mutex_t lock; /* guards the members below, and each entry's `next` */
	pthread_cond_t has_work, is_empty;
	struct entry *unwritten; /* the first entry that has yet to be written in full */
	size_t size;
	bool is_ending;
} queue = { .lock = PTHREAD_MUTEX_INITIALIZER,
	    .has_work = PTHREAD_COND_INITIALIZER,
	    .is_empty = PTHREAD_COND_INITIALIZER };

static bool is_queueing(void)
{
	return queue.owner && queue.owner == getpid();
}

static void write_whole(const char *text, size_t length)
{
	for (size_t done = 0; done < length;) {
		ssize_t count = write(STDERR_FILENO, text + done, length - done);
		// Another process may have made the shared descriptor non-blocking.
		if (count < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ STDERR_FILENO, POLLOUT, 0 }, 1, -1);
		else if (count < 0 && errno != EINTR)
			return;
		done += count > 0 ? count : 0;
	}
}

static void *run_writer(void *unused)
{
	pthread_mutex_lock(&queue.lock);
	while (queue.unwritten || !queue.is_ending) {
		const struct entry *entry = queue.unwritten;
		if (!entry) {
			pthread_cond_wait(&queue.has_work, &queue.lock);
			continue;
		}
		pthread_mutex_unlock(&queue.lock);
		write_whole(entry->text, entry->length);
		pthread_mutex_lock(&queue.lock);
		queue.size -= entry->length;
		if (!(queue.unwritten = entry->next))
			pthread_cond_broadcast(&queue.is_empty);
	}
	pthread_mutex_unlock(&queue.lock);
	return unused;
}

static bool start_writer(void)
{
	// Signals are for the main thread. A terminal may still stop a job that writes to it.
	sigset_t blocked, before;
	sigfillset(&blocked);
	sigdelset(&blocked, SIGTTOU);
	pthread_sigmask(SIG_BLOCK, &blocked, &before);
	queue.has_writer = pthread_create(&queue.writer, NULL, run_writer, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return queue.has_writer;
}

/* Frees the entries that come before `kept`, or all entries if `kept` is NULL. */
static void free_entries_before(const struct entry *kept)
{
	while (queue.oldest && queue.oldest != kept) {
		struct entry *written = queue.oldest;
		queue.oldest = written->next;
		free(written);
	}
}

/* Returns whether the queue became empty in time. */
static bool await_empty(long ms)
{
	struct timespec until = timespec_of(clock_ns(CLOCK_MONOTONIC) + ms * NS_PER_MS);
	pthread_mutex_lock(&queue.lock);
	while (queue.unwritten &&
	       pthread_cond_clockwait(&queue.is_empty, &queue.lock, CLOCK_MONOTONIC, &until) == 0)
		continue;
	bool is_empty = !queue.unwritten;
	pthread_mutex_unlock(&queue.lock);
	return is_empty;
}

static void finish_at_exit(void)
{
	if (!is_queueing() || !queue.has_writer)
		return;
	// Nothing is left to clean up, so a signal may end a wait that could last for ever.
	if (!await_empty(UNINTERRUPTIBLE_MS)) {
		sigset_t stops = stop_signals();
		pthread_sigmask(SIG_UNBLOCK, &stops, NULL);
	}
	pthread_mutex_lock(&queue.lock);
	queue.is_ending = true;
	pthread_cond_signal(&queue.has_work);
	pthread_mutex_unlock(&queue.lock);
	pthread_join(queue.writer, NULL);
	free_entries_before(NULL);
	queue.owner = 0;
}

void stderr_queue_begin(void)
{
	if (!queue.owner && atexit(finish_at_exit) == 0)
		queue.owner = getpid();
}

void stderr_queue_add(const char *text, size_t length)
{
	if (!length)
		return;
	struct entry *entry = is_queueing() && (queue.has_writer || start_writer()) ?
				      malloc(sizeof(*entry) + length) :
				      NULL;
	if (!entry) {
		stderr_queue_settle();
		write_whole(text, length);
		return;
	}
	*entry = (struct entry){ .length = length };
	memcpy(entry->text, text, length);

	pthread_mutex_lock(&queue.lock);
	*(queue.oldest ? &queue.newest->next : &queue.oldest) = entry;
	queue.newest = entry;
	queue.unwritten = queue.unwritten ? queue.unwritten : entry;
	queue.size += length;
	free_entries_before(queue.unwritten);
	pthread_cond_signal(&queue.has_work);
	pthread_mutex_unlock(&queue.lock);
}

size_t stderr_queue_size(void)
{
	if (!is_queueing())
		return 0;
	pthread_mutex_lock(&queue.lock);
	size_t size = queue.size;
	pthread_mutex_unlock(&queue.lock);
	return size;
}

void stderr_queue_settle(void)
{
	if (is_queueing())
		await_empty(SETTLE_MS);
}
