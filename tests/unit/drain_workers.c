/* Tests how the drain workers share out rings, on rings that have positions and no records. */
#include "record/common/drain_workers.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "ctf/read/reader.h"
#include "unit.h"

enum { RINGS = 8, RING_SIZE = 1 << 20, PACKET_SIZE = RING_SIZE / 4 };

struct test_ring {
	struct ring_cursor cursor;
	_Atomic uint64_t head;
	bool is_unfinished; /* the next look at the ring finds a record that is being written */
	uint64_t stop_at;   /* the position of a record that needs the main thread, or 0 */
};

static struct test_ring rings[RINGS];
static struct recording *recording;
static struct reader *reader;
/* A worker posts `arrived` for each packet, and then waits for `may_go_on`. */
static sem_t arrived, may_go_on;

static uint64_t load_head(const struct ring_cursor *cursor)
{
	return ((const struct test_ring *)cursor)->head;
}

static uint64_t measure_packet(const struct ring_cursor *cursor)
{
	struct test_ring *ring = (struct test_ring *)cursor;
	if (!ring->is_unfinished)
		return PACKET_SIZE;
	ring->is_unfinished = false;
	drain_workers_ring_doorbell(recording);
	return 0;
}

static bool take_on_worker(struct ring_cursor *cursor, uint64_t size, UNUSED uint64_t now)
{
	uint64_t stop_at = ((struct test_ring *)cursor)->stop_at;
	if (stop_at && cursor->tail == stop_at)
		return false;
	sem_post(&arrived);
	sem_wait(&may_go_on);
	cursor->tail += size;
	return true;
}

static bool arrives_within(uint64_t ns)
{
	struct timespec until = timespec_of(clock_ns(CLOCK_MONOTONIC) + ns);
	return sem_clockwait(&arrived, CLOCK_MONOTONIC, &until) == 0;
}

static void await_arrivals(int count)
{
	while (count--)
		assert_true(arrives_within(30 * NS_PER_S));
}

static void let_go_on(int count)
{
	while (count--)
		sem_post(&may_go_on);
}

static void ignore_damage(UNUSED void *argument, struct error *damage)
{
	error_destroy(damage);
}

static int set_up(UNUSED void **state)
{
	static const struct ring_ops ops = { load_head, measure_packet,
					     .take_on_worker = take_on_worker };
	sem_init(&arrived, 0, 0);
	sem_init(&may_go_on, 0, 0);
	recording = xcalloc(1, sizeof(*recording));
	recording->poll_fd = epoll_create1(EPOLL_CLOEXEC);
	recording->doorbell_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	reader = reader_create(ignore_damage, NULL);
	assert_null(output_create(&(struct output_options){ OUTPUT_IN_MEMORY, .reader = reader }, 0,
				  &recording->contexts, 0, 0, &recording->output));
	for (int i = 0; i < RINGS; i++)
		rings[i] = (struct test_ring){
			.cursor = { &ops, recording_add_stream(recording, 0, "s", i, i), RING_SIZE,
				    .packet_size = PACKET_SIZE }
		};
	return 0;
}

static int tear_down(UNUSED void **state)
{
	let_go_on(4 * RINGS);
	drain_workers_destroy(recording->workers);
	output_destroy(recording->output);
	reader_destroy(reader);
	close_indirect(&recording->poll_fd);
	close_indirect(&recording->doorbell_fd);
	free(recording);
	return 0;
}

static void lend(unsigned limit, int packets_in_each)
{
	scoped(ring_list_destroy) struct ring_list list = { 0 };
	for (int i = 0; i < RINGS; i++) {
		rings[i].head = (uint64_t)packets_in_each * PACKET_SIZE;
		*array_push(list.items, list.count) = &rings[i].cursor;
	}
	recording->workers = drain_workers_create(recording, limit);
	assert_non_null(recording->workers);
	drain_workers_lend(recording->workers, &list);
}

static void await_main_thread_wake(int fd)
{
	assert_int_equal(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 30000), 1);
}

TEST(full_rings_get_as_many_workers_as_the_limit_allows)
{
	lend(5, 4);
	await_arrivals(5);
	assert_false(arrives_within(50 * NS_PER_MS));
	let_go_on(4 * RINGS);
	await_arrivals(4 * RINGS - 5);
	drain_workers_recall(recording->workers);
	for (int i = 0; i < RINGS; i++)
		assert_int_equal(rings[i].cursor.tail, RING_SIZE);
}

TEST(a_light_load_gets_one_worker)
{
	lend(5, 1);
	await_arrivals(1);
	assert_false(arrives_within(50 * NS_PER_MS));
	let_go_on(RINGS);
	await_arrivals(RINGS - 1);
}

TEST(a_flush_of_the_output_recalls_the_rings)
{
	lend(2, 0);
	assert_int_equal(drain_workers_check(recording->workers), WORKERS_NEED_NOTHING);
	output_flush(recording->output, 0);
	await_main_thread_wake(recording->poll_fd);
	assert_int_equal(drain_workers_check(recording->workers), WORKERS_NEED_DRAIN);
	rings[0].head = RING_SIZE;
	drain_workers_ring_doorbell(recording);
	await_main_thread_wake(recording->doorbell_fd);
	assert_false(arrives_within(50 * NS_PER_MS));
}

TEST(a_ring_that_needs_the_main_thread_holds_up_no_other)
{
	rings[0].stop_at = PACKET_SIZE;
	let_go_on(4 * RINGS);
	lend(1, 4);
	await_arrivals(4 * RINGS - 3);
	await_main_thread_wake(recording->poll_fd);
	assert_int_equal(drain_workers_check(recording->workers), WORKERS_NEED_DRAIN);
	drain_workers_recall(recording->workers);
	assert_true(rings[0].cursor.needs_main_thread);
	assert_int_equal(rings[0].cursor.tail, PACKET_SIZE);
}

TEST(an_unfinished_packet_is_tried_again_after_a_wake_that_came_too_soon)
{
	rings[RINGS - 1].is_unfinished = true;
	let_go_on(RINGS);
	lend(1, 1);
	await_arrivals(RINGS);
}

TEST(a_wake_that_no_ring_explains_goes_to_the_main_thread)
{
	lend(1, 0);
	drain_workers_ring_doorbell(recording);
	await_main_thread_wake(recording->doorbell_fd);
}

TEST(a_signal_that_the_main_thread_has_taken_still_reaches_a_worker)
{
	lend(1, 0);
	assert_false(arrives_within(50 * NS_PER_MS));
	rings[0].head = PACKET_SIZE;
	assert_int_equal(drain_workers_check(recording->workers), WORKERS_NEED_NOTHING);
	await_arrivals(1);
}

TEST(a_busy_worker_still_passes_on_wakes)
{
	lend(1, 1);
	for (int i = 0; i < RINGS - 2; i++) {
		await_arrivals(1);
		drain_workers_ring_doorbell(recording);
		let_go_on(1);
	}
	await_main_thread_wake(recording->doorbell_fd);
}

TEST(an_impossible_head_is_not_taken_for_a_load)
{
	struct ring_cursor *cursor = &rings[0].cursor;
	cursor->head = RING_SIZE + 8;
	assert_false(ring_cursor_check_load(cursor));
	cursor->head = RING_SIZE;
	assert_true(ring_cursor_check_load(cursor));
}

TEST(positions_may_wrap_around)
{
	let_go_on(1);
	lend(1, 0);
	drain_workers_recall(recording->workers);
	rings[0].cursor.tail = -(uint64_t)PACKET_SIZE;
	struct ring_cursor *cursor = &rings[0].cursor;
	drain_workers_lend(recording->workers, &(struct ring_list){ &cursor, 1 });
	await_arrivals(1);
}

TEST(a_ring_counts_as_full_until_the_main_thread_has_looked)
{
	let_go_on(4 * RINGS);
	lend(1, 4);
	await_arrivals(4 * RINGS);
	struct ring_usage before = { 0 }, after = { 0 };
	ring_usage_add(&before, &rings[0].cursor, RING_SIZE, 0);
	drain_workers_check(recording->workers);
	ring_usage_add(&after, &rings[0].cursor, RING_SIZE, 0);
	assert_true(before.fullest == 1 && after.fullest == 0);
}

#define workers_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		workers_test(full_rings_get_as_many_workers_as_the_limit_allows),
		workers_test(a_light_load_gets_one_worker),
		workers_test(a_flush_of_the_output_recalls_the_rings),
		workers_test(a_ring_that_needs_the_main_thread_holds_up_no_other),
		workers_test(an_unfinished_packet_is_tried_again_after_a_wake_that_came_too_soon),
		workers_test(a_wake_that_no_ring_explains_goes_to_the_main_thread),
		workers_test(a_signal_that_the_main_thread_has_taken_still_reaches_a_worker),
		workers_test(a_busy_worker_still_passes_on_wakes),
		workers_test(an_impossible_head_is_not_taken_for_a_load),
		workers_test(positions_may_wrap_around),
		workers_test(a_ring_counts_as_full_until_the_main_thread_has_looked),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
