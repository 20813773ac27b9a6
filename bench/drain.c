/*
 * Measures how fast drain workers empty full rings when no disk holds them up.
 *
 *	drain WORKERS		prints the millions of events converted in a second
 *
 * The rings are an ordinary buffer's, and hold events of two integers with vpid and vtid. The sink
 * takes the CTF packets in blocks of memory, and then uses each block again.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "record/common/drain_workers.h"
#include "record/user/buffer_reader.h"

enum { RINGS = 8, RING_SIZE = 16 << 20, LAPS = 21, BLOCKS_PER_THREAD = 8 };
/* The main thread sleeps through a lap, since it would take a CPU from one of two workers. */
enum { POLL_PERIOD_US = 20000 };

struct __attribute__((packed)) record {
	struct record_header header;
	int32_t a;
	int64_t b;
};

static _Atomic uint64_t last_block_at;

static void check(struct error *err)
{
	if (!err)
		return;
	fprintf(stderr, "drain: %s\n", err->message);
	exit(1);
}

static bool accepts(UNUSED const struct sink_options *options)
{
	return true;
}

static struct error *create(UNUSED const struct sink_options *options, struct trace_sink **ret)
{
	*ret = xcalloc(1, sizeof(**ret));
	return NULL;
}

static void begin_part(UNUSED struct trace_sink *sink, UNUSED const char *path)
{
}

static struct sink_file *open_stream(UNUSED struct trace_sink *sink, UNUSED const char *trace,
				     UNUSED const char *name, UNUSED bool is_recycled)
{
	return xcalloc(1, sizeof(struct sink_file));
}

static void close_stream(UNUSED struct trace_sink *sink, struct sink_file *file,
			 UNUSED bool may_delete)
{
	free(file);
}

/* A worker that writes to a disk goes round about as many blocks. */
static struct sink_block *take_block(UNUSED struct trace_sink *sink)
{
	static __thread struct sink_block blocks[BLOCKS_PER_THREAD];
	static __thread unsigned taken;
	struct sink_block *block = &blocks[taken++ % BLOCKS_PER_THREAD];
	*block = (struct sink_block){ .data = block->data ? block->data :
							    xcalloc(1, SINK_BLOCK_SIZE) };
	return block;
}

static void append_packets(UNUSED struct trace_sink *sink, UNUSED struct sink_file *file,
			   UNUSED struct sink_block *block)
{
	last_block_at = clock_ns(CLOCK_MONOTONIC);
}

static void put_metadata(UNUSED struct trace_sink *sink, UNUSED const char *trace,
			 UNUSED const struct text *text)
{
}

static void append_sidecar(UNUSED struct trace_sink *sink, UNUSED enum sidecar sidecar,
			   UNUSED const struct text *lines)
{
}

static void flush(UNUSED struct trace_sink *sink)
{
}

/* The linker takes this in place of the sink of that name, which feeds a reader. */
const struct trace_sink_ops memory_sink_ops = {
	.accepts = accepts,
	.create = create,
	.begin_part = begin_part,
	.open_stream = open_stream,
	.close_stream = close_stream,
	.take_block = take_block,
	.append_packets = append_packets,
	.write_metadata = put_metadata,
	.append_metadata = put_metadata,
	.append_sidecar = append_sidecar,
	.flush = flush,
};

/* Enters the events' type in the registry, as libweft would. */
static void register_type(struct type_registry *registry)
{
	static const char declaration[] = "event.13.bench.numbers.i32.a.i64.b";
	struct registry_entry entry = { .body_size = sizeof(declaration) };
	memcpy(mempcpy(registry->data, &entry, sizeof(entry)), declaration, sizeof(declaration));
	registry->slots[RECORD_FIRST_EVENT] = 1;
}

/* Writes one lap of a ring, with times after `time`. Returns the number of events. */
static uint64_t fill_ring(struct ring *ring, const struct ring_view *view, uint64_t time)
{
	uint64_t writer = writer_make(getpid(), getpid(), 0), count = 0;
	for (char *packet = view->data; packet < view->data + RING_SIZE;
	     packet += view->packet_size) {
		char *at = packet, *end = packet + view->packet_size;
		struct record_header first = { record_tag(RECORD_PACKET, sizeof(first)), time, 0 };
		at = mempcpy(at, &first, sizeof(first));
		for (; end - at >= (ptrdiff_t)sizeof(struct record) + PACKET_SLACK; count++) {
			struct record event = {
				{ record_tag(RECORD_FIRST_EVENT, sizeof(event)), ++time, writer },
				(int32_t)count,
				(int64_t)count,
			};
			at = mempcpy(at, &event, sizeof(event));
		}
		struct record_header last = { record_tag(RECORD_PAD, end - at), time, 0 };
		memcpy(at, &last, sizeof(last));
	}
	ring->head += RING_SIZE;
	return count;
}

static int compare(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static void open_recording(struct recording *recording)
{
	static const struct rules rules;
	*recording = (struct recording){ .rules = &rules,
					 .contexts.set = CONTEXTS_DEFAULT,
					 .channel = CHANNEL_DEFAULT,
					 .poll_fd = epoll_create1(0),
					 .warn = check };
	check(timebase_init(&recording->timebase, false));
	check(output_create(&(struct output_options){ .form = OUTPUT_IN_MEMORY }, 0,
			    &recording->contexts, 0, 0, &recording->output));
	state_store_init(&recording->state, recording->output, 0, false);
}

int main(int argc, char **argv)
{
	static struct recording recording;
	static struct buffer_geometry geometry = { RING_SIZE, .cpu_count = RINGS };
	unsigned limit = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
	if (!limit)
		return 2;
	open_recording(&recording);
	memset(geometry.cpus, CPU_TRACED, RINGS);
	struct buffer buffer;
	int fd = memfd_create("buffer", 0);
	if (!buffer_measure(&buffer, &geometry, BUFFER_RSEQ) ||
	    buffer_allocate(&buffer, &geometry, fd) < 0 || buffer_map(&buffer, fd) < 0)
		check(error_new("cannot create a buffer"));
	struct ring_view views[RINGS];
	buffer_locate_rings(&buffer, geometry.cpus, views);
	register_type(buffer.registry);
	struct buffer_reader *reader;
	check(buffer_reader_create(&recording, &geometry, fd, 0, BUFFER_RSEQ, &reader));
	buffer_reader_flush(reader);
	struct ring_list rings = { 0 };
	buffer_reader_collect_rings(reader, &rings);
	struct drain_workers *workers = drain_workers_create(&recording, limit);

	double rates[LAPS];
	uint64_t total = 0;
	for (int lap = 0; lap < LAPS; lap++) {
		uint64_t count = 0, time = clock_ns(CLOCK_MONOTONIC);
		for (int i = 0; i < RINGS; i++)
			count += fill_ring(&buffer.header->rings[i], &views[i], time);
		total += count;
		uint64_t start = clock_ns(CLOCK_MONOTONIC);
		drain_workers_lend(workers, &rings);
		for (int i = 0; i < RINGS; i++)
			while (buffer.header->rings[i].tail != buffer.header->rings[i].head)
				if (usleep(POLL_PERIOD_US) == 0 &&
				    drain_workers_check(workers) == WORKERS_NEED_DRAIN)
					check(error_new("a worker has left its ring"));
		drain_workers_recall(workers);
		rates[lap] = 1e3 * (double)count / (double)(last_block_at - start);
	}
	struct totals totals = output_totals(recording.output);
	if (totals.events != total || totals.all_lost || totals.clamped)
		check(error_new("the events were not all converted"));
	qsort(rates, LAPS, sizeof(*rates), compare);
	printf("%f\n", rates[LAPS / 2]);
	drain_workers_destroy(workers);
	ring_list_destroy(&rings);
	return 0;
}
