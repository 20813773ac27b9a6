/* Tests the spool on real files. A limit on the size of files makes its writes fail. */
#include "sink/spool.h"

#include <signal.h>
#include <sys/resource.h>

#include "scratch.h"

struct fixture {
	struct retention *retention;
	struct delivery delivery;
	struct spool *spool;
	struct spool_file stream, metadata, sidecar;
	struct ctf_packet packet; /* the head of the stream's next packet */
};

static void limit_file_size(rlim_t size)
{
	struct rlimit limit;
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
	limit.rlim_cur = size < limit.rlim_max ? size : limit.rlim_max;
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static void fixture_init(struct fixture *fixture)
{
	*fixture = (struct fixture){
		retention_create(0),
		.stream = { .dir_fd = scratch_fd, .name = "stream" },
		.metadata = { .dir_fd = scratch_fd, .name = "metadata" },
		.sidecar = { .dir_fd = scratch_fd, .name = "sidecar" },
		.packet = { CTF_PACKET_MAGIC, .content_size = 8 * sizeof(struct ctf_packet),
			    .packet_size = 8 * EMPTY_PACKET_SIZE },
	};
	signal(SIGXFSZ, SIG_IGN);
	delivery_init(&fixture->delivery);
	assert_null(spool_create(fixture->retention, &fixture->delivery, &fixture->spool));
}

static void fixture_destroy(struct fixture *fixture)
{
	spool_destroy(fixture->spool);
	delivery_destroy(&fixture->delivery);
	retention_destroy(fixture->retention);
}

/* Queues one packet at `time` that claims to hold `events` and to report `lost` more. */
static void append_packet(struct fixture *fixture, uint64_t time, uint64_t events, uint64_t lost)
{
	struct sink_block *block = spool_take_block(fixture->spool);
	*block = (struct sink_block){
		block->data,
		EMPTY_PACKET_SIZE,
		1,
		events,
		lost,
		.losses = { { [LOSS_BUFFER_FULL] = lost, [LOSS_WRITE_FAILED] = events }, time, time }
	};
	fixture->packet.timestamp_begin = fixture->packet.timestamp_end = time;
	fixture->packet.events_discarded += lost;
	memset(block->data, 0, EMPTY_PACKET_SIZE);
	memcpy(block->data, &fixture->packet, sizeof(fixture->packet));
	fixture->packet.packet_seq_num++;
	spool_append(fixture->spool, &fixture->stream, block);
}

static void append_line(struct fixture *fixture, const char *line)
{
	struct sink_block *block = spool_take_block(fixture->spool);
	memcpy(block->data, line, block->size = strlen(line));
	spool_append(fixture->spool, &fixture->sidecar, block);
}

static void replace_metadata(struct fixture *fixture, char version, size_t size)
{
	scoped_text struct text contents = { 0 };
	while (contents.length < size)
		text_putc(&contents, version);
	spool_replace(fixture->spool, &fixture->metadata, &contents);
}

static struct ctf_packet stored_packet(size_t index)
{
	struct ctf_packet packet = { 0 };
	scoped_fd int fd = openat(scratch_fd, "stream", O_RDONLY | O_CLOEXEC);
	assert_true(packet_read(fd, (off_t)(index * EMPTY_PACKET_SIZE), &packet, NULL));
	return packet;
}

static void assert_contents(const char *name, const char *expected)
{
	scoped_text struct text contents = { 0 };
	assert_int_equal(file_read(scratch_fd, name, SINK_BLOCK_SIZE, &contents), 0);
	assert_string_equal(text_string(&contents), expected);
}

static size_t stored_size(const char *name)
{
	scoped_text struct text contents = { 0 };
	assert_int_equal(file_read(scratch_fd, name, SINK_BLOCK_SIZE, &contents), 0);
	return contents.length;
}

TEST(more_writes_than_blocks_arrive_in_order)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	scoped_text struct text lines = { 0 };
	for (int i = 0; i < 100; i++) {
		scoped_free char *line = xasprintf("%d\n", i);
		text_puts(&lines, line);
		append_line(&fixture, line);
		replace_metadata(&fixture, (char)('0' + i % 10), 2);
		append_packet(&fixture, i, 1, 0);
	}
	spool_wait(fixture.spool);
	assert_contents("sidecar", text_string(&lines));
	assert_contents("metadata", "99");
	for (size_t i = 0; i < 100; i++)
		assert_int_equal(stored_packet(i).timestamp_begin, i);
	struct delivery_status status = delivery_status(&fixture.delivery);
	assert_null(status.failure);
	assert_int_equal(status.bytes, lines.length + 2 + 100 * EMPTY_PACKET_SIZE);
}

TEST(dropped_blocks_are_counted_and_leave_no_trace_in_the_file)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	limit_file_size(EMPTY_PACKET_SIZE + 10);
	append_packet(&fixture, 10, 1, 0);
	append_packet(&fixture, 20, 5, 2);
	append_packet(&fixture, 30, 7, 0);
	spool_wait(fixture.spool);
	limit_file_size(RLIM_INFINITY);
	assert_int_equal(stored_size("stream"), EMPTY_PACKET_SIZE);
	struct delivery_status status = delivery_status(&fixture.delivery);
	assert_true(status.failure && status.is_failing && status.has_losses &&
		    !status.is_disk_full);
	assert_int_equal(status.unwritten_events, 12);

	struct sink_losses losses = delivery_take_losses(&fixture.delivery);
	assert_int_equal(losses.counts[LOSS_WRITE_FAILED], 12);
	assert_int_equal(losses.counts[LOSS_BUFFER_FULL], 2);
	assert_int_equal(losses.since, 20);
	assert_int_equal(losses.until, 30);
	assert_false(delivery_status(&fixture.delivery).has_losses);

	// The next packet follows on from the first, and reports only its own loss.
	append_packet(&fixture, 40, 1, 3);
	spool_wait(fixture.spool);
	assert_int_equal(stored_packet(1).timestamp_begin, 40);
	assert_int_equal(stored_packet(1).packet_seq_num, 1);
	assert_int_equal(stored_packet(1).events_discarded, 3);
	status = delivery_status(&fixture.delivery);
	assert_true(status.failure && !status.is_failing);
}

TEST(a_stream_whose_first_block_was_dropped_still_begins_with_an_empty_packet)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	limit_file_size(10);
	append_packet(&fixture, 10, 1, 4);
	spool_wait(fixture.spool);
	limit_file_size(RLIM_INFINITY);
	assert_false(scratch_has("stream"));
	append_packet(&fixture, 20, 1, 3);
	spool_wait(fixture.spool);
	assert_int_equal(stored_packet(0).packet_seq_num, 0);
	assert_int_equal(stored_packet(0).events_discarded, 0);
	assert_int_equal(stored_packet(1).packet_seq_num, 1);
	assert_int_equal(stored_packet(1).events_discarded, 3);
}

TEST(no_packet_is_written_before_the_backlog)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	limit_file_size(1000);
	replace_metadata(&fixture, 'a', 2000);
	append_line(&fixture, "first\n");
	append_packet(&fixture, 10, 5, 0);
	replace_metadata(&fixture, 'b', 3000);
	append_line(&fixture, "second\n");
	spool_wait(fixture.spool);
	limit_file_size(RLIM_INFINITY);
	assert_false(scratch_has("metadata") || scratch_has("stream"));
	assert_int_equal(delivery_status(&fixture.delivery).unwritten_events, 5);

	append_packet(&fixture, 20, 1, 0);
	spool_wait(fixture.spool);
	assert_int_equal(stored_size("metadata"), 3000);
	assert_contents("sidecar", "first\nsecond\n");
	assert_int_equal(fixture.stream.events, 1);
}

TEST(a_file_without_a_directory_waits_and_holds_up_no_other)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	fixture.sidecar.dir_fd = -1;
	append_line(&fixture, "name\n");
	append_packet(&fixture, 10, 1, 0);
	spool_wait(fixture.spool);
	assert_true(scratch_has("stream") && !scratch_has("sidecar"));
	fixture.sidecar.dir_fd = scratch_fd;
	spool_write_backlog(fixture.spool, false);
	assert_contents("sidecar", "name\n");
}

TEST(lines_that_overflow_the_backlog_are_a_failure)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	// Waiting for a directory is no failure of the spool's, so only the dropped lines can be.
	fixture.sidecar.dir_fd = -1;
	scoped_text struct text line = { 0 };
	while (line.length < SINK_BLOCK_SIZE)
		text_putc(&line, '\n');
	for (size_t size = 0; size < 16 << 20; size += line.length)
		append_line(&fixture, text_string(&line));
	spool_wait(fixture.spool);
	assert_null(delivery_status(&fixture.delivery).failure);

	append_line(&fixture, "name\n");
	spool_wait(fixture.spool);
	const struct error *failure = delivery_status(&fixture.delivery).failure;
	assert_non_null(failure);
	assert_non_null(strstr(failure->message, "'sidecar', and some of its lines are lost"));
}

TEST(a_halted_spool_drops_and_counts_until_it_resumes)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	delivery_note_failure(&fixture.delivery, error_new("no directory"), true);
	append_packet(&fixture, 10, 4, 0);
	spool_wait(fixture.spool);
	delivery_resume(&fixture.delivery);
	append_packet(&fixture, 20, 1, 0);
	spool_wait(fixture.spool);
	assert_int_equal(fixture.stream.events, 1);
	assert_int_equal(delivery_status(&fixture.delivery).unwritten_events, 4);
	assert_string_equal(delivery_status(&fixture.delivery).failure->message, "no directory");
	delivery_clear_failure(&fixture.delivery);
	assert_null(delivery_status(&fixture.delivery).failure);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		scratch_test(more_writes_than_blocks_arrive_in_order),
		scratch_test(dropped_blocks_are_counted_and_leave_no_trace_in_the_file),
		scratch_test(
			a_stream_whose_first_block_was_dropped_still_begins_with_an_empty_packet),
		scratch_test(no_packet_is_written_before_the_backlog),
		scratch_test(a_file_without_a_directory_waits_and_holds_up_no_other),
		scratch_test(lines_that_overflow_the_backlog_are_a_failure),
		scratch_test(a_halted_spool_drops_and_counts_until_it_resumes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
