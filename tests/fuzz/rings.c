/* A buffer, with its catalog, logs and rings. Whatever it holds, the trace must be sound. */
#include "analysis/format/print.h"
#include "buffers.h"
#include "ctf/read/feed.h"
#include "record/user/buffer_reader.h"

/* As a size limit does, it cuts packets by size and by time. */
static void take_slices(const struct drain *pass)
{
	for (const struct waiting_ring *ring = pass->rings; ring < pass->rings + pass->ring_count;
	     ring++) {
		uint64_t until =
			ring->reader->find_slice(ring->inlet, ring->index, 1000, UINT64_MAX).time;
		for (struct ring_slice slice;
		     (slice = ring->reader->find_slice(ring->inlet, ring->index, 100, until)).size;)
			require(ring->reader->take(ring->inlet, ring->index, slice.size));
		ctf_stream_flush(ring->stream);
	}
}

static void drain(struct recording *recording, int fd, enum buffer_mode mode, bool slices)
{
	struct inlet *inlet;
	require(succeeds(inlet_create(recording, fd, geteuid(), mode, &inlet)));
	scoped(drain_destroy) struct drain pass = { .recording = recording };
	inlet_list_rings(inlet, &pass);
	if (slices)
		take_slices(&pass);
	inlet_drain(inlet, &pass);
	if (recording->is_kept) {
		inlet_copy_rings(inlet, &(uint64_t){ UINT64_MAX });
		inlet_write_copies(inlet, NULL);
	}
	inlet_measure(inlet, &(struct usage_of_rings){ 0 });
	inlet_close(inlet);
	inlet_finish(inlet, false);
	namer_complete(&recording->namer);
	output_settle(recording->output, 0);
	inlet_destroy(inlet);
}

static void stop_at_damage(UNUSED void *argument, struct error *damage)
{
	fuzz_fail(__FILE__, __LINE__, damage->message);
}

static void read_back(struct reader *reader)
{
	scoped(printer_destroy) struct printer printer = { reader, .stacks.reader = reader };
	scoped_text struct text out = { 0 };
	for (const struct event *event; (event = reader_next_fed(reader, UINT64_MAX));) {
		out.length = 0;
		print_event(&printer, &out, event, NULL);
		if (event->type)
			fuzz_used();
	}
}

void fuzz(const char *data, size_t size)
{
	// The session's own choices come from its will, and no application can change them.
	struct cursor input = cursor_over(data, size);
	struct will will = { 0 };
	patch_memory(input, FILE_WILL, &will, sizeof(will));
	struct contexts contexts = { .set = will.contexts.set & CONTEXTS_OF_APPLICATIONS };
	contexts.later[DOMAIN_APPLICATIONS].stacks = will.geometry.has_stacks ? STACK_USER : 0;
	will.geometry.table = (struct table_shape){ 0 };
	enum buffer_mode mode = size && data[0] == BUFFER_LOCKED ? BUFFER_LOCKED : BUFFER_RSEQ;
	scoped_fd int fd = memfd_create("buffer", MFD_CLOEXEC);
	if (!fill_buffer(input, &will.geometry, mode, fd))
		return;

	static const struct rules rules;
	scoped_free struct recording *recording = xcalloc(1, sizeof(*recording));
	recording->posting.geometry = will.geometry;
	recording->is_kept = will.delivery == POSTED_OVERWRITE;
	recording->config.overwrites = recording->is_kept;
	recording->rules = &rules;
	recording->channel = CHANNEL_DEFAULT;
	recording->contexts = contexts;
	recording->warn = error_destroy;
	struct reader *reader = reader_create(stop_at_damage, NULL);
	require(succeeds(timebase_init(&recording->timebase, false)));
	require(succeeds(output_create(&(struct output_options){ OUTPUT_FED, .reader = reader },
				       geteuid(), &contexts, 0, 0, &recording->output)));
	recording->namer.output = recording->output;
	drain(recording, take_fd(&fd), mode, size % 2);
	read_back(reader);
	namer_destroy(&recording->namer);
	output_destroy(recording->output);
	reader_destroy(reader);
}
