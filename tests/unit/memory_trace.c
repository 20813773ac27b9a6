/* Tests how a reader follows the metadata of a trace in memory, as types are added to it. */
#include <inttypes.h>

#include "ctf/read/reader.h"
#include "sink/sink.h"
#include "unit.h"

#define BEGINNING                                                                                 \
	"typealias integer { size = 8; } := u8; trace { packet.header := struct { u8 stream_id; " \
	"}; };" STREAM(0)
#define STREAM(id)                                                             \
	"stream { id = " #id "; packet.context := struct { u8 packet_size; };" \
	"event.header := struct { u8 id; }; };"
#define EVENT(name, stream, id, fields)                                \
	"event { name = " #name "; stream_id = " #stream "; id = " #id \
	"; fields := struct { " fields " }; };"

struct fixture {
	struct reader *reader;
	struct trace_sink *sink;
	struct sink_file *file;
	struct text metadata;
	struct text seen; /* the events that were read, and the damage that was reported */
};

static void note_damage(void *argument, struct error *damage)
{
	text_printf(&((struct fixture *)argument)->seen, "(%s) ", damage->message);
	error_destroy(damage);
}

static void declare(struct fixture *fixture, const char *declarations)
{
	const struct trace_sink_ops *ops = fixture->sink->ops;
	bool is_first = !fixture->metadata.length;
	fixture->metadata.length = 0;
	text_puts(&fixture->metadata, declarations);
	(is_first ? ops->write_metadata : ops->append_metadata)(fixture->sink, "trace",
								&fixture->metadata);
}

/* The stream's decoder exists from here on, and so is older than any type that a test adds. */
static void fixture_init(struct fixture *fixture)
{
	*fixture = (struct fixture){ .reader = reader_create(note_damage, fixture) };
	assert_null(
		sink_create(&(struct sink_options){ .reader = fixture->reader }, &fixture->sink));
	declare(fixture, BEGINNING);
	fixture->file = fixture->sink->ops->open_stream(fixture->sink, "trace", "s", false);
	fixture->sink->ops->append_packets(fixture->sink, fixture->file,
					   fixture->sink->ops->take_block(fixture->sink));
}

static void fixture_destroy(struct fixture *fixture)
{
	fixture->sink->ops->close_stream(fixture->sink, fixture->file, false);
	sink_destroy(fixture->sink);
	reader_destroy(fixture->reader);
	text_destroy(&fixture->metadata);
	text_destroy(&fixture->seen);
}

/* Sends a packet with one event of one byte, and returns all that has been seen so far. */
static const char *emit(struct fixture *fixture, char stream, char id, char value)
{
	const char packet[] = { stream, 8 * 4, id, value };
	struct sink_block *block = fixture->sink->ops->take_block(fixture->sink);
	memcpy(block->data, packet, block->size = sizeof(packet));
	fixture->sink->ops->append_packets(fixture->sink, fixture->file, block);
	for (const struct event *event; (event = reader_next_until(fixture->reader, UINT64_MAX));) {
		size_t count;
		assert_ptr_equal(reader_types(fixture->reader, &count)[event->type_index],
				 event->type);
		text_printf(&fixture->seen, "%s=%" PRIu64 " ", event->type->name,
			    (uint64_t)event->values->number);
	}
	return text_string(&fixture->seen);
}

TEST(types_can_be_added)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	declare(&fixture, EVENT(a, 0, 0, "u8 n;"));
	declare(&fixture, "    \n" EVENT(b, 0, 1, "u8 n;") EVENT(c, 0, 2, "u8 n;"));
	declare(&fixture, "");
	emit(&fixture, 0, 2, 7);
	emit(&fixture, 0, 1, 8);
	assert_string_equal(emit(&fixture, 0, 0, 9), "c=7 b=8 a=9 ");
}

TEST(a_stream_class_can_be_added)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	declare(&fixture, EVENT(a, 0, 0, "u8 n;") STREAM(1) EVENT(b, 1, 0, "u8 n;"));
	emit(&fixture, 0, 0, 1);
	assert_string_equal(emit(&fixture, 1, 0, 2), "a=1 b=2 ");
}

TEST(a_type_that_is_too_large_is_reported_and_spoils_no_other)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	scoped_text struct text large = { 0 };
	text_puts(&large, "event { name = large; id = 0; fields := struct {");
	for (int i = 0; i < 1025; i++)
		text_printf(&large, "u8 n%d;", i);
	text_puts(&large, "}; };" EVENT(b, 0, 1, "u8 n;"));
	declare(&fixture, text_string(&large));
	emit(&fixture, 0, 0, 1);
	assert_string_equal(emit(&fixture, 0, 1, 2),
			    "(event 'large': it describes too many fields) "
			    "('s' is damaged at offset 2: an event is of an unknown type) b=2 ");
}

TEST(what_would_change_the_earlier_classes_is_refused)
{
	scoped(fixture_destroy) struct fixture fixture;
	fixture_init(&fixture);
	declare(&fixture, "clock { freq = 1; };");
	declare(&fixture, "event { name = a; id = 0; context := struct { u8 c; }; };");
	declare(&fixture, EVENT(b, 0, 0, "u8 n;") EVENT(c, 0, 0, "u8 n;"));
	assert_string_equal(emit(&fixture, 0, 0, 1),
			    "(a block 'clock' cannot be added to a trace) "
			    "(event 'a': it is too late to add contexts to its stream) "
			    "(event 'c': another event has its id) b=1 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(types_can_be_added),
		cmocka_unit_test(a_stream_class_can_be_added),
		cmocka_unit_test(a_type_that_is_too_large_is_reported_and_spoils_no_other),
		cmocka_unit_test(what_would_change_the_earlier_classes_is_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
