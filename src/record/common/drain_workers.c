#include "record/common/drain_workers.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "base/priority.h"

/* A worker turns to the next ring after this many bytes, so that no ring waits for long. */
#define VISIT_SIZE_MAX (4 * MIB)

/*
 * How soon a busy ring is looked at again without a wake-up. A wake-up can be lost, and the writers
 * of a ring that has filled up send no more.
 */
enum { BUSY_TIMEOUT_MS = 15 };
/* How soon a packet is tried again if one of its records was still being written. */
enum { RETRY_TIMEOUT_MS = 1 };
/* A large ring wakes the recorder eight times before it is full. */
enum { KEPT_WAKES_MAX = 4 };

struct lent_ring {
	struct ring_cursor *cursor;
	bool is_taken;	   /* a worker has the ring */
	uint64_t retry_at; /* when to try again a packet that was not ready, or 0 */
};

struct drain_workers {
	struct stream_borrower borrower; /* first, so that it leads to the workers */
	struct recording *recording;
	bool is_borrower;      /* the output knows of `borrower` */
	int poll_fd;	       /* the first worker waits on this */
	int doorbell_fd;       /* an eventfd that wakes the first worker */
	int need_fd;	       /* an eventfd that wakes the main thread */
	_Atomic bool has_rung; /* no worker has yet seen an application's latest wake-up */

	pthread_mutex_t lock;	 /* protects the members below */
	pthread_cond_t has_work; /* the other workers wait on this */
	pthread_cond_t returned; /* is signalled when no worker has a ring any more */
	_Atomic bool is_lent;	 /* may be read without the lock */
	struct lent_ring *rings;
	size_t ring_count;
	size_t next_ring;
	size_t taken_count;
	uint64_t busy_until; /* until when the first worker waits only with a timeout */
	unsigned kept_wakes; /* the wake-ups since one was passed on to the main thread */
	enum worker_need need;
	pthread_t *threads;
	unsigned thread_count, thread_limit;
	unsigned idle_count;
	bool is_first_waiting;
	bool ending;
};

/* Writers wake the recorder after each stride, so smaller amounts are left to grow. */
static bool has_work(const struct lent_ring *ring)
{
	const struct ring_cursor *cursor = ring->cursor;
	if (ring->is_taken || cursor->needs_main_thread ||
	    (ring->retry_at && clock_ns(CLOCK_MONOTONIC) < ring->retry_at))
		return false;
	uint64_t stride = ring_wake_stride(cursor->size, cursor->packet_size);
	return cursor->ops->load_head(cursor) / stride != cursor->tail / stride;
}

/* Returns the next ring in turn that a worker could take, or NULL. */
static struct lent_ring *find_work(struct drain_workers *workers)
{
	for (size_t left = workers->is_lent ? workers->ring_count : 0; left; left--) {
		struct lent_ring *ring = &workers->rings[workers->next_ring];
		if (has_work(ring))
			return ring;
		workers->next_ring = (workers->next_ring + 1) % workers->ring_count;
	}
	return NULL;
}

static void *run_other_worker(void *argument);

/* Wakes or starts one more worker, if a ring waits for one. */
static void call_for_help(struct drain_workers *workers)
{
	if (!find_work(workers))
		return;
	if (workers->is_first_waiting)
		eventfd_write(workers->doorbell_fd, 1);
	else if (workers->idle_count)
		pthread_cond_signal(&workers->has_work);
	else if (workers->thread_count < workers->thread_limit &&
		 workers->taken_count == workers->thread_count)
		workers->thread_count += pthread_create(&workers->threads[workers->thread_count],
							NULL, run_other_worker, workers) == 0;
}

static void ask_for(struct drain_workers *workers, enum worker_need need)
{
	if (need <= workers->need)
		return;
	workers->need = need;
	eventfd_write(workers->need_fd, 1);
}

/* Takes the ring's full packets. Returns false if the next one has an unfinished record. */
static bool take_packets(struct drain_workers *workers, struct ring_cursor *cursor)
{
	uint64_t now = timebase_read(&workers->recording->timebase);
	uint64_t start = cursor->tail, waiting = cursor->head - start;
	// The main thread counts the records of a ring with an impossible head as corrupt.
	cursor->needs_main_thread = waiting > cursor->size;
	uint64_t in_full_packets = waiting - MIN(waiting, cursor->head % cursor->packet_size);
	while (cursor->tail - start < MIN(in_full_packets, VISIT_SIZE_MAX) && workers->is_lent &&
	       !cursor->needs_main_thread) {
		uint64_t size = cursor->ops->measure_packet(cursor);
		if (!size)
			return false;
		// An event is at most a few times as large in the trace as in its ring.
		cursor->needs_main_thread = output_needs_main_thread(workers->recording->output) ||
					    !ctf_stream_fits_worker(cursor->stream, 8 * size) ||
					    !cursor->ops->take_on_worker(cursor, size, now);
	}
	return true;
}

/* Is called with the lock, and releases it while it converts the ring's records. */
static void visit(struct drain_workers *workers, struct lent_ring *ring)
{
	struct ring_cursor *cursor = ring->cursor;
	ring->is_taken = true;
	workers->taken_count++;
	workers->next_ring = (workers->next_ring + 1) % workers->ring_count;
	cursor->head = cursor->ops->load_head(cursor);
	cursor->drained_backlog = MAX(cursor->drained_backlog, cursor->head - cursor->tail);
	if (ring_cursor_check_load(cursor))
		call_for_help(workers);
	pthread_mutex_unlock(&workers->lock);

	cursor->stream->is_on_worker = true;
	bool was_ready = take_packets(workers, cursor);
	ctf_stream_flush(cursor->stream);
	cursor->stream->is_on_worker = false;

	pthread_mutex_lock(&workers->lock);
	if (cursor->needs_main_thread)
		ask_for(workers, WORKERS_NEED_DRAIN);
	else if (thread_notes_are_waiting(&cursor->notes))
		ask_for(workers, WORKERS_NEED_NAMES);
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	ring->retry_at = was_ready ? 0 : now + RETRY_TIMEOUT_MS * NS_PER_MS;
	workers->busy_until = now + BUSY_TIMEOUT_MS * NS_PER_MS;
	ring->is_taken = false;
	if (--workers->taken_count == 0)
		pthread_cond_signal(&workers->returned);
}

/*
 * An application also wakes the recorder for a new buffer, which only the main thread can find. So
 * it gets each wake-up that no ring explains, and now and then one that a ring may be hiding.
 */
static void pass_on_wake(struct drain_workers *workers, bool is_explained)
{
	if (!atomic_exchange(&workers->has_rung, false) ||
	    (is_explained && ++workers->kept_wakes < KEPT_WAKES_MAX))
		return;
	workers->kept_wakes = 0;
	eventfd_write(workers->recording->doorbell_fd, 1);
}

/* A wait can end early for any ring's sake, so each timeout is worked out afresh. */
static int choose_timeout_ms(const struct drain_workers *workers)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	for (size_t i = 0; workers->is_lent && i < workers->ring_count; i++)
		if (workers->rings[i].retry_at > now)
			return RETRY_TIMEOUT_MS;
	// A ring that another worker has may be busy, or not ready.
	return workers->taken_count || now < workers->busy_until ? BUSY_TIMEOUT_MS : -1;
}

static void await_doorbell(struct drain_workers *workers)
{
	int timeout_ms = choose_timeout_ms(workers);
	workers->is_first_waiting = true;
	pthread_mutex_unlock(&workers->lock);
	struct epoll_event events[4];
	epoll_wait(workers->poll_fd, events, COUNT_OF(events), timeout_ms);
	pthread_mutex_lock(&workers->lock);
	workers->is_first_waiting = false;
}

static void await_call_for_help(struct drain_workers *workers)
{
	workers->idle_count++;
	pthread_cond_wait(&workers->has_work, &workers->lock);
	workers->idle_count--;
}

static void run_worker(struct drain_workers *workers, void (*await)(struct drain_workers *))
{
	scoped(priority_leave) struct priority_member member;
	priority_join(&member, true);
	pthread_setname_np(pthread_self(), "weft-drain");
	pthread_mutex_lock(&workers->lock);
	while (!workers->ending) {
		struct lent_ring *ring = find_work(workers);
		pass_on_wake(workers, ring);
		if (ring)
			visit(workers, ring);
		else
			await(workers);
	}
	pthread_mutex_unlock(&workers->lock);
}

static void *run_first_worker(void *argument)
{
	run_worker(argument, await_doorbell);
	return NULL;
}

static void *run_other_worker(void *argument)
{
	run_worker(argument, await_call_for_help);
	return NULL;
}

static void recall(struct stream_borrower *borrower)
{
	drain_workers_recall((struct drain_workers *)borrower);
}

static bool watch(const struct drain_workers *workers, int fd)
{
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	return epoll_ctl(workers->poll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

struct drain_workers *drain_workers_create(struct recording *recording, unsigned limit)
{
	struct drain_workers *workers = xcalloc(1, sizeof(*workers));
	*workers = (struct drain_workers){
		.borrower = { .recall = recall },
		.recording = recording,
		.poll_fd = epoll_create1(EPOLL_CLOEXEC),
		.doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.need_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
		.returned = PTHREAD_COND_INITIALIZER,
		.threads = xcalloc(limit, sizeof(*workers->threads)),
		.thread_limit = limit,
	};
	output_add_borrower(recording->output, &workers->borrower);
	workers->is_borrower = true;
	struct error *err = recording_watch(recording, workers->need_fd);
	if (!err && watch(workers, workers->doorbell_fd) &&
	    pthread_create(workers->threads, NULL, run_first_worker, workers) == 0) {
		workers->thread_count = 1;
		return workers;
	}
	error_destroy(err);
	drain_workers_destroy(workers);
	return NULL;
}

void drain_workers_dismiss(struct drain_workers *workers)
{
	if (!workers || !workers->is_borrower)
		return;
	drain_workers_recall(workers);
	output_remove_borrower(workers->recording->output, &workers->borrower);
	workers->is_borrower = false;
}

void drain_workers_destroy(struct drain_workers *workers)
{
	if (!workers)
		return;
	drain_workers_dismiss(workers);
	pthread_mutex_lock(&workers->lock);
	workers->ending = true;
	pthread_cond_broadcast(&workers->has_work);
	pthread_mutex_unlock(&workers->lock);
	eventfd_write(workers->doorbell_fd, 1);
	for (unsigned i = 0; i < workers->thread_count; i++)
		pthread_join(workers->threads[i], NULL);
	close_indirect(&workers->poll_fd);
	close_indirect(&workers->doorbell_fd);
	close_indirect(&workers->need_fd);
	free(workers->threads);
	free(workers->rings);
	free(workers);
}

struct error *drain_workers_watch(struct drain_workers *workers, int fd)
{
	if (workers && !watch(workers, fd))
		return error_os(errno, "cannot wait for events");
	return NULL;
}

void drain_workers_ring_doorbell(const struct recording *recording)
{
	struct drain_workers *workers = recording->workers;
	bool is_lent = workers && workers->is_lent;
	if (is_lent) {
		workers->has_rung = true;
		eventfd_write(workers->doorbell_fd, 1);
	}
	// A session checks its size at each wake-up, to rotate on time.
	if (!is_lent || recording->is_shared)
		eventfd_write(recording->doorbell_fd, 1);
}

void drain_workers_lend(struct drain_workers *workers, const struct ring_list *rings)
{
	if (!workers)
		return;
	for (size_t i = 0; i < rings->count; i++)
		ctf_writer_flush_metadata(rings->items[i]->stream->writer);
	pthread_mutex_lock(&workers->lock);
	workers->rings = xrealloc(workers->rings, rings->count * sizeof(*workers->rings));
	for (size_t i = 0; i < rings->count; i++)
		workers->rings[i] = (struct lent_ring){ .cursor = rings->items[i] };
	workers->ring_count = rings->count;
	if (workers->next_ring >= rings->count)
		workers->next_ring = 0;
	workers->need = WORKERS_NEED_NOTHING;
	eventfd_read(workers->need_fd, &(eventfd_t){ 0 });
	workers->is_lent = true;
	bool wakes = find_work(workers);
	pthread_mutex_unlock(&workers->lock);
	if (wakes)
		eventfd_write(workers->doorbell_fd, 1);
}

void drain_workers_recall(struct drain_workers *workers)
{
	if (!workers || !workers->is_lent)
		return;
	pthread_mutex_lock(&workers->lock);
	workers->is_lent = false;
	while (workers->taken_count)
		pthread_cond_wait(&workers->returned, &workers->lock);
	ask_for(workers, WORKERS_NEED_DRAIN);
	pthread_mutex_unlock(&workers->lock);
	for (size_t i = 0; i < workers->ring_count; i++) {
		struct ring_cursor *cursor = workers->rings[i].cursor;
		cursor->drained_backlog = 0;
		if (thread_notes_are_waiting(&cursor->notes))
			cursor->ops->take_notes(cursor);
	}
}

enum worker_need drain_workers_check(struct drain_workers *workers)
{
	if (!workers)
		return WORKERS_NEED_DRAIN;
	pthread_mutex_lock(&workers->lock);
	enum worker_need need = workers->is_lent ? workers->need : WORKERS_NEED_DRAIN;
	if (workers->need)
		eventfd_read(workers->need_fd, &(eventfd_t){ 0 });
	for (size_t i = 0; workers->is_lent && i < workers->ring_count; i++)
		workers->rings[i].cursor->drained_backlog = 0;
	bool wakes = workers->is_first_waiting && find_work(workers);
	pthread_mutex_unlock(&workers->lock);
	if (wakes)
		eventfd_write(workers->doorbell_fd, 1);
	return need;
}
