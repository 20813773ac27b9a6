/*
 * Reads a buffer, with its type registry, logs and rings. Whatever it holds, the trace must be
 * valid.
 */
#include "analysis/format/print.h"
#include "buffers.h"
#include "ctf/read/reader.h"
#include "record/user/buffer_reader.h"

/* Takes the packets in slices, by size and by time, as a drain under a size limit does. */
static void take_slices(const struct drain *pass)
{
	for (size_t i = 0; i < pass->ring_count; i++) {
		struct ring_cursor *ring = pass->rings[i];
		uint64_t until = ring->ops->find_slice(ring, 1000, UINT64_MAX).time;
		for (struct ring_slice slice;
		     (slice = ring->ops->find_slice(ring, 100, until)).size;)
			require(ring->ops->take(ring, slice.size));
		ctf_stream_flush(ring->stream);
	}
}

static void drain(struct recording *recording, const struct buffer_geometry *geometry, int fd,
		  enum buffer_mode mode, bool slices)
{
	struct buffer_reader *reader;
	require(succeeds(buffer_reader_create(recording, geometry, fd, geteuid(), mode, &reader)));
	scoped(drain_destroy) struct drain pass = { .recording = recording };
	buffer_reader_list_rings(reader, &pass);
	if (slices)
		take_slices(&pass);
	buffer_reader_drain(reader, &pass);
	scoped(ring_list_destroy) struct ring_list rings = { 0 };
	buffer_reader_collect_rings(reader, &rings);
	for (size_t i = 0; i < rings.count; i++) {
		struct ring_cursor *ring = rings.items[i];
		ring->ops->measure(ring, &(struct ring_usage){ 0 });
		if (recording->is_snapshot)
			ring->ops->copy(ring, UINT64_MAX);
	}
	if (recording->is_snapshot)
		buffer_reader_write_copies(reader);
	buffer_reader_close(reader);
	buffer_reader_finish(reader, false);
	state_store_complete_part(&recording->state);
	output_flush(recording->output, 0);
	buffer_reader_destroy(reader);
}

static void stop_at_damage(UNUSED void *argument, struct error *damage)
{
	fuzz_fail(__FILE__, __LINE__, damage->message);
}

static void read_back(struct reader *reader)
{
	scoped(printer_destroy) struct printer printer = { reader, .stacks.reader = reader };
	scoped_text struct text out = { 0 };
	for (const struct event *event; (event = reader_next_until(reader, UINT64_MAX));) {
		out.length = 0;
		print_event(&printer, &out, event, NULL);
		if (event->type)
			fuzz_used();
	}
}

void fuzz(const char *data, size_t size)
{
	// The recorder's own settings come from its manifest, and no application can change them.
	struct cursor input = cursor_over(data, size);
	struct manifest manifest = { 0 };
	patch_memory(input, FILE_MANIFEST, &manifest, sizeof(manifest));
	struct contexts contexts = { .set = manifest.contexts.set & CONTEXTS_OF_APPLICATIONS };
	contexts.extra[DOMAIN_APPLICATIONS].stacks = manifest.geometry.has_stacks ? STACK_USER : 0;
	manifest.geometry.table = (struct table_shape){ 0 };
	enum buffer_mode mode = size && data[0] == BUFFER_LOCKED ? BUFFER_LOCKED : BUFFER_RSEQ;
	scoped_fd int fd = memfd_create("buffer", MFD_CLOEXEC);
	if (!fill_buffer(input, &manifest.geometry, mode, fd))
		return;

	static const struct rules rules;
	scoped_free struct recording *recording = xcalloc(1, sizeof(*recording));
	recording->is_snapshot = manifest.delivery == DELIVERY_OVERWRITE;
	recording->config.overwrites = recording->is_snapshot;
	recording->rules = &rules;
	recording->channel = CHANNEL_DEFAULT;
	recording->contexts = contexts;
	recording->warn = error_destroy;
	struct reader *reader = reader_create(stop_at_damage, NULL);
	require(succeeds(timebase_init(&recording->timebase, false)));
	require(succeeds(
		output_create(&(struct output_options){ OUTPUT_IN_MEMORY, .reader = reader },
			      geteuid(), &contexts, 0, 0, &recording->output)));
	state_store_init(&recording->state, recording->output, recording->timebase.offset,
			 recording->is_snapshot);
	drain(recording, &manifest.geometry, take_fd(&fd), mode, size % 2);
	read_back(reader);
	state_store_destroy(&recording->state);
	output_destroy(recording->output);
	reader_destroy(reader);
}
