/* Tests the order in which the merge returns events, on streams that are built in memory. */
#include "ctf/read/merge.h"

#include <inttypes.h>
#include <stdlib.h>

#include "unit.h"

/*
 * A trace with one event type, whose events have the packed form. It takes a UUID and a format
 * number.
 */
#define METADATA                                                                                  \
	"typealias integer { size = 8; } := u8; typealias integer { size = 64; } := u64;"         \
	"trace { uuid = \"%s\"; }; env { weft_format = %d; };"                                    \
	"stream { packet.context := struct { u64 timestamp_begin, timestamp_end, packet_size; };" \
	"event.header := struct { enum : u8 { compact = 0 } id;"                                  \
	"variant <id> { struct { u8 timestamp; } compact; } v; }; };"                             \
	"event { name = e; fields := struct { u8 letter; }; };"

struct fixture {
	struct merge merge;
	struct schema traces[2];
	struct text out;
	size_t packed_events; /* how many events took the fast path */
};

static void fail_on_damage(UNUSED void *argument, struct error *damage)
{
	fail_msg("%s", damage->message);
}

/* The two traces are Weft's, and so may overlap, unless `are_unrelated`. */
static void fixture_init(struct fixture *fixture, bool are_unrelated)
{
	*fixture = (struct fixture){ .merge.shared.on_damage = fail_on_damage };
	for (size_t i = 0; i < COUNT_OF(fixture->traces); i++) {
		scoped_text struct text metadata = { 0 };
		text_printf(&metadata, METADATA, i ? "b" : "a", are_unrelated ? 0 : 2);
		assert_null(schema_parse(&fixture->traces[i], &metadata));
	}
}

static void fixture_destroy(struct fixture *fixture)
{
	merge_destroy(&fixture->merge);
	for (size_t i = 0; i < COUNT_OF(fixture->traces); i++)
		schema_destroy(&fixture->traces[i]);
	text_destroy(&fixture->out);
}

/* Makes one packet. `events` is such as "1a 5b": each event's time, and then its one field. */
static struct text make_packet(const char *events)
{
	struct text packet = { 0 };
	uint64_t context[3] = { 0 };
	text_add(&packet, context, sizeof(context));
	context[0] = strtoul(events, NULL, 10);
	for (char *letter; *events; events = letter + 1) {
		context[1] = strtoul(events, &letter, 10);
		text_add(&packet, (char[]){ 0, (char)context[1], *letter }, 3);
	}
	context[2] = 8 * packet.length;
	memcpy(packet.data, context, sizeof(context));
	return packet;
}

static void append_packet(struct packet_source *source, const char *events)
{
	scoped_text struct text packet = make_packet(events);
	memory_source_append(source, packet.data, packet.length);
}

static void grow(struct fixture *fixture, struct merged_stream *stream, const char *events)
{
	scoped_text struct text packet = make_packet(events);
	merge_append(&fixture->merge, stream, packet.data, packet.length);
}

static struct merged_stream *add_growing(struct fixture *fixture, size_t trace, const char *events)
{
	struct merged_stream *stream =
		merge_add_growing(&fixture->merge, &fixture->traces[trace], "stream");
	grow(fixture, stream, events);
	return stream;
}

static struct packet_source *add_stream(struct fixture *fixture, size_t trace, const char *events)
{
	struct packet_source *source = memory_source_create("stream");
	append_packet(source, events);
	merge_add(&fixture->merge, &fixture->traces[trace], source);
	return source;
}

static void print_event(struct text *out, const struct event *event)
{
	text_printf(out, "%s%" PRIu64 "%c", out->length ? " " : "", event->time,
		    (char)event->values->number);
}

/*
 * Returns all the remaining events in the notation of make_packet(), read as reader_next() does.
 */
static const char *read_all(struct fixture *fixture)
{
	for (;;) {
		const struct event *event = merge_next_packed(&fixture->merge);
		fixture->packed_events += event != NULL;
		if (!event && !(event = merge_next(&fixture->merge)))
			return text_string(&fixture->out);
		print_event(&fixture->out, event);
	}
}

static const char *read_until(struct fixture *fixture, uint64_t until)
{
	fixture->out.length = 0;
	for (const struct event *event; (event = merge_next_until(&fixture->merge, until));)
		print_event(&fixture->out, event);
	return text_string(&fixture->out);
}

TEST(events_come_in_time_order)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture, false);
	append_packet(add_stream(&fixture, 0, "4a 5a 6a 20a"), "21a 40a");
	add_stream(&fixture, 0, "30b");
	add_stream(&fixture, 1, "1c 7c 8c 22c");
	add_stream(&fixture, 1, "2d 3d 9d 50d");
	assert_string_equal(read_all(&fixture), "1c 2d 3d 4a 5a 6a 7c 8c 9d 20a 21a 22c 30b 40a "
						"50d");
	assert_true(fixture.packed_events > 0);
	assert_int_equal(fixture.merge.events_read, 15);
}

TEST(ties_go_in_the_order_in_which_the_streams_were_added)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture, false);
	add_stream(&fixture, 0, "3a 5a 5b");
	add_stream(&fixture, 0, "2c 5c");
	add_stream(&fixture, 0, "1d 5d");
	add_stream(&fixture, 0, "5e");
	assert_string_equal(read_all(&fixture), "1d 2c 3a 5a 5b 5c 5d 5e");
}

TEST(an_event_that_overlapping_snapshots_share_comes_once)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture, false);
	add_stream(&fixture, 0, "1a 2b 3c 4d");
	add_stream(&fixture, 1, "3c 4d 4e 5f");
	assert_string_equal(read_all(&fixture), "1a 2b 3c 4d 4e 5f");
	assert_int_equal(fixture.merge.events_read, 8);
}

TEST(identical_events_come_as_often_as_any_one_trace_has_them)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture, false);
	add_stream(&fixture, 0, "1a 1a 2b");
	add_stream(&fixture, 0, "2b");
	add_stream(&fixture, 1, "1a 1a 1a 2b");
	assert_string_equal(read_all(&fixture), "1a 1a 1a 2b 2b");
}

TEST(unrelated_traces_never_repeat_each_other)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture, true);
	add_stream(&fixture, 0, "1a 2b");
	add_stream(&fixture, 1, "1a 2b");
	assert_string_equal(read_all(&fixture), "1a 1a 2b 2b");
}

TEST(skipping_passes_over_whole_packets)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture, false);
	append_packet(add_stream(&fixture, 0, "1a 2a"), "8a 12a");
	add_stream(&fixture, 0, "3b 9b");
	merge_skip(&fixture.merge, 10);
	assert_string_equal(read_all(&fixture), "8a 12a");
}

TEST(growing_streams_are_read_up_to_a_time)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture, false);
	struct merged_stream *first = add_growing(&fixture, 0, "1a 6a");
	assert_string_equal(read_until(&fixture, 3), "1a");
	assert_true(merge_has_pending(&fixture.merge));
	add_growing(&fixture, 1, "4b 7b");
	assert_string_equal(read_until(&fixture, 7), "4b 6a 7b");
	assert_false(merge_has_pending(&fixture.merge));
	grow(&fixture, first, "8a");
	grow(&fixture, first, "9a");
	assert_string_equal(read_until(&fixture, UINT64_MAX), "8a 9a");
}

TEST(streams_that_wake_take_their_places_in_time_order)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture, false);
	struct merged_stream *streams[5];
	for (size_t i = 0; i < COUNT_OF(streams); i++)
		streams[i] = add_growing(&fixture, i % 2, "1a");
	assert_string_equal(read_until(&fixture, 1), "1a 1a 1a 1a 1a");
	grow(&fixture, streams[3], "5d 20d");
	grow(&fixture, streams[0], "9a");
	const struct event *event = merge_next_until(&fixture.merge, 5);
	grow(&fixture, streams[4], "7e 9e");
	grow(&fixture, streams[1], "6b");
	grow(&fixture, streams[3], "21d");
	grow(&fixture, streams[2], "8c 30c");
	assert_int_equal(event->time, 5);
	assert_string_equal(read_until(&fixture, UINT64_MAX), "6b 7e 8c 9a 9e 20d 21d 30c");
}

static size_t opens;

static int count_open(UNUSED struct packet_source *source, UNUSED off_t first_needed)
{
	opens++;
	return 0;
}

TEST(an_idle_stream_is_not_looked_at)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture, false);
	struct packet_source *idle = add_growing(&fixture, 0, "1a")->decoder.source;
	struct merged_stream *busy = add_growing(&fixture, 0, "2b");
	assert_string_equal(read_until(&fixture, 2), "1a 2b");

	static struct packet_source_ops counting;
	counting = *idle->ops;
	counting.open = count_open;
	idle->ops = &counting;
	grow(&fixture, busy, "3b 4b");
	assert_string_equal(read_until(&fixture, 9), "3b 4b");
	assert_int_equal(opens, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(events_come_in_time_order),
		cmocka_unit_test(ties_go_in_the_order_in_which_the_streams_were_added),
		cmocka_unit_test(an_event_that_overlapping_snapshots_share_comes_once),
		cmocka_unit_test(identical_events_come_as_often_as_any_one_trace_has_them),
		cmocka_unit_test(unrelated_traces_never_repeat_each_other),
		cmocka_unit_test(skipping_passes_over_whole_packets),
		cmocka_unit_test(growing_streams_are_read_up_to_a_time),
		cmocka_unit_test(streams_that_wake_take_their_places_in_time_order),
		cmocka_unit_test(an_idle_stream_is_not_looked_at),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
