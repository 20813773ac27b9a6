#include "record/kernel/ring_reader.h"

#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "kernel/count_reader.h"
#include "kernel/cpu_handover.h"
#include "record/common/cpus.h"
#include "record/kernel/rings.h"
#include "record/user/transcode.h"

/* How long a ring waits for an entry's exit, which brings what the entry could not read. */
#define AMENDMENT_PATIENCE (5 * NS_PER_S)
#define PROMPT_PATIENCE (100 * NS_PER_MS)
#define SWEEP_PERIOD (2 * NS_PER_S)
#define RETRY_PERIOD (2 * NS_PER_MS)
#define QUIET_PERIOD (10 * NS_PER_MS)

static int take_side_record(void *argument, void *data, size_t size)
{
	struct kernel_inlet *inlet = argument;
	// Anything shorter was only to wake us.
	if (size < offsetof(struct kernel_record, writer))
		return 0;
	struct kernel_record *copy = memcpy(xcalloc(1, size + sizeof(*copy)), data, size);
	uint64_t position = copy->time & ((UINT64_C(1) << TICKET_RING_SHIFT) - 1);
	bool is_late = position < inlet->rings[copy->time >> TICKET_RING_SHIFT].tail;
	free(is_late ? copy : map_put(&inlet->amendments, copy->time, copy));
	return 0;
}

struct error *kernel_inlet_create(struct recording *recording, const struct tracer_options *options,
				  struct kernel_inlet **ret)
{
	struct kernel_inlet *inlet = xcalloc(1, sizeof(*inlet));
	inlet->recording = recording;
	recording->has_gaps |= options->catalog->misses_calls;
	struct error *err = tracer_init(&inlet->tracer, options, recording->warn);
	if (!err && !(inlet->side = ring_buffer__new(inlet->tracer.memory.side_fd, take_side_record,
						     inlet, NULL)))
		err = error_os(errno, "cannot map a BPF ring buffer");
	if (err)
		kernel_inlet_destroy(inlet);
	else
		*ret = inlet;
	return err;
}

void kernel_inlet_destroy(struct kernel_inlet *inlet)
{
	if (!inlet)
		return;
	tour_finish(inlet->tour);
	ring_buffer__free(inlet->side);
	kernel_transcoder_destroy(&inlet->transcoder);

	tracer_destroy(&inlet->tracer);
	map_destroy(&inlet->amendments, free);
	text_destroy(&inlet->state);
	free(inlet->rings);
	free(inlet);
}

static void open_rings(struct kernel_inlet *inlet)
{
	struct output *output = inlet->recording->output;
	const struct kernel_memory *memory = &inlet->tracer.memory;
	inlet->transcoder =
		(struct kernel_transcoder){ .hooks = &inlet->tracer.hooks,
					    .output = output,
					    .namer = &inlet->recording->namer,
					    .class = recording_class(inlet->recording, KERNEL_UID),
					    .contexts = inlet->recording->contexts.set &
							CONTEXTS_OF_KERNEL };
	inlet->rings = xcalloc(memory->ring_count, sizeof(*inlet->rings));
	scoped_free char *set = recording_name_streams(inlet->recording, KERNEL_UID, true);
	for (uint32_t i = 0; i < memory->ring_count; i++) {
		struct kernel_ring *ring = &inlet->rings[i];
		*ring = (struct kernel_ring){ .lane.cpu = memory->ring_cpus[i],
					      .area = kernel_memory_area(memory, i),
					      .index = i };
		ring->lane.stream = recording_add_stream(inlet->recording, KERNEL_UID, set,
							 ring->lane.cpu, ring->lane.cpu);
	}
}

bool kernel_inlet_names_code(const struct kernel_inlet *inlet)
{
	const struct hooks *hooks = &inlet->tracer.hooks;
	return hooks->environment.stacks & STACK_USER || hooks->has_samples ||
	       (hooks->has_user_probes && hooks->calls.fd >= 0);
}

static void follow_mappings(struct kernel_inlet *inlet, pid_t command, int poll_fd)
{
	const struct tracer *tracer = &inlet->tracer;
	struct map threads = { 0 }, members = { 0 };
	if (command)
		map_put(&members, command, inlet);
	else if (tracer->options.scope.pids->count)
		error_destroy(scope_list(&tracer->hooks.scope, &threads, &members));
	struct numbers pids = { 0 };
	for (size_t i = 0; i < members.capacity; i++)
		if (members.entries[i].value)
			*array_push(pids.items, pids.count) = members.entries[i].key;
	struct error *err = atlas_follow(&inlet->recording->namer.atlas,
					 tracer->options.scope.is_everyone ? NULL : &pids,
					 tracer->options.geometry.cpu_count, poll_fd);
	if (err)
		inlet->recording->warn(error_advise(err, "brief processes will have no stacks or "
							 "names"));
	free(pids.items);
	map_destroy(&threads, NULL);
	map_destroy(&members, NULL);
}

static void follow_processes(struct kernel_inlet *inlet)
{
	uint64_t before = inlet->tracer.new_processes;
	struct error *err = tracer_follow(&inlet->tracer);
	if (inlet->tracer.new_processes == before)
		return;

	inlet->recording->has_gaps = true;
	bool *has_told = &inlet->told_of_following[err != NULL];
	if (*has_told)
		error_destroy(err);
	else
		inlet->recording->warn(err ? error_context(err, "a new process is not probed") :
					     error_new("with -p, a new process gets the probes in "
						       "files a moment after it begins, and its "
						       "calls until "
						       "then are not counted; a COMMAND or "
						       "--cgroup has no such gap"));
	*has_told = true;
}

/*
 * A thread that is running when tracing begins may stay on its CPU for long, and until it leaves no
 * event says that it is there. A visit to each CPU causes a real switch, as LTTng's state dump
 * does. The recorder goes on draining meanwhile.
 */
static void cause_switches(struct kernel_inlet *inlet)
{
	if (!inlet->tracer.hooks.records_switches)
		return;
	tour_finish(inlet->tour);
	inlet->tour = tour_start(&inlet->tracer.options.geometry, NULL, NULL);
}

struct error *kernel_inlet_begin(struct kernel_inlet *inlet, pid_t command, int poll_fd,
				 struct gate *gate)
{
	if (kernel_inlet_names_code(inlet))
		follow_mappings(inlet, command, poll_fd);
	open_rings(inlet);
	// Those from before now were of no event that was wanted.
	tracer_take_misses(&inlet->tracer);
	timebase_advance(&inlet->recording->timebase);
	scoped_text struct text state = { 0 };
	struct error *err = tracer_begin(&inlet->tracer, command, &state, gate);
	if (!command && !inlet->tracer.options.starts_paused)
		cause_switches(inlet);
	// A snapshot would show it long out of date, and a background session asks for it.
	if (!err && !inlet->recording->is_kept && !inlet->recording->is_shared)
		kernel_inlet_write_state(inlet, &inlet->rings->lane, &state,
					 inlet->recording->timebase.now);
	return err;
}

void kernel_inlet_write_state(struct kernel_inlet *inlet, struct kernel_lane *lane,
			      struct text *state, uint64_t time)
{
	uint64_t count = 0;
	for (size_t at = 0; at < state->length; count++) {
		struct kernel_record *record = (struct kernel_record *)(state->data + at);
		record->time = time;
		kernel_transcode(&inlet->transcoder, lane, record, record);
		at += 8 * record->words;
	}
	if (count)
		ctf_stream_flush(lane->stream);
	output_count_state(inlet->recording->output, count);
}

struct error *kernel_inlet_dump_state(struct kernel_inlet *inlet)
{
	struct recording *recording = inlet->recording;
	timebase_advance(&recording->timebase);
	inlet->state_time = recording->timebase.now;
	inlet->state.length = 0;
	struct error *err = tracer_dump_state(&inlet->tracer, &inlet->state);
	// In a stream of its own, since the rings may hold earlier events.
	if (inlet->state.length && !inlet->state_lane.stream) {
		scoped_free char *set = recording_name_streams(recording, KERNEL_UID, false);
		inlet->state_lane.cpu = inlet->rings->lane.cpu;
		inlet->state_lane.stream = recording_add_stream(
			recording, KERNEL_UID, set, inlet->state_lane.cpu, inlet->state_lane.cpu);
	}
	if (!recording->is_kept)
		kernel_inlet_write_state(inlet, &inlet->state_lane, &inlet->state,
					 inlet->state_time);
	return err;
}

int kernel_inlet_fd(const struct kernel_inlet *inlet)
{
	return inlet->tracer.memory.side_fd;
}

void kernel_ring_write_pending(struct kernel_inlet *inlet, struct kernel_ring *ring,
			       const struct kernel_record *record,
			       const struct kernel_record *amendment)
{
	if (amendment ? amendment->type != KERNEL_TYPE_NONE : !(record->marks & MARK_UNDECIDED))
		kernel_transcode(&inlet->transcoder, &ring->lane, record,
				 amendment ? amendment : record);
	else if (!amendment)
		ctf_stream_lose(ring->lane.stream, LOSS_UNREADABLE, 1, record->time);
}

/* Returns how many bytes wait in this ring, and in the others that a drain could not empty. */
static uint64_t measure_held_back(const struct kernel_inlet *inlet, const struct kernel_ring *ring)
{
	uint64_t bytes = 0;
	for (uint32_t i = 0; i < inlet->tracer.memory.ring_count; i++) {
		const struct kernel_ring *other = &inlet->rings[i];
		if (other == ring || other->is_behind)
			bytes += other->area->head - other->tail;
	}
	return bytes;
}

static bool can_await_amendment(const struct kernel_inlet *inlet, const struct kernel_ring *ring,
				const struct kernel_record *record)
{
	const struct recording *recording = inlet->recording;
	uint64_t patience = inlet->tracer.hooks.environment.is_prompt ? PROMPT_PATIENCE :
									AMENDMENT_PATIENCE;
	if (inlet->is_impatient || inlet->is_closed || recording->is_ending_chunk ||
	    recording->timebase.now >= record->time + patience)
		return false;
	// The open chunk must be able to take what is held back, whenever it ends.
	return ring->area->head - ring->tail < inlet->tracer.memory.ring_size / 2 &&
	       measure_held_back(inlet, ring) < output_catch_up_room(recording->output) / 2;
}

/* False if it is to wait for its amendment. */
static bool take_pending(struct kernel_inlet *inlet, struct kernel_ring *ring,
			 const struct kernel_record *record)
{
	uint64_t ticket = kernel_ring_ticket(ring, ring->tail);
	scoped_free struct kernel_record *amendment = map_take(&inlet->amendments, ticket);
	if (!amendment) {
		ring_buffer__consume(inlet->side);
		amendment = map_take(&inlet->amendments, ticket);
	}
	if (!amendment && can_await_amendment(inlet, ring, record))
		return false;

	kernel_ring_write_pending(inlet, ring, record, amendment);
	return true;
}

static void note_lost(struct kernel_ring *ring, enum loss cause, uint64_t count, uint64_t time)
{
	uint64_t rise = counter_rise(&ring->lost[cause], count);
	if (rise)
		ctf_stream_lose(ring->lane.stream, cause, rise, time);
}

uint64_t kernel_ring_find_end(const struct kernel_memory *memory, const struct cpu_area *area,
			      uint64_t start)
{
	uint64_t size = memory->packet_size;
	// Pairs with the addition in emit_commit(). Head must be loaded after it.
	uint64_t end = start +
		       load_acquire(&area->packets[start % memory->ring_size / size].committed) -
		       start / memory->ring_size * size;
	uint64_t head = load_acquire(&area->head);
	return end == MIN(head, start + size) ? end : 0;
}

static const struct kernel_record *record_at(const struct kernel_inlet *inlet,
					     const struct kernel_ring *ring, uint64_t position)
{
	const char *data = (const char *)(ring->area + 1);
	return (const void *)(data + (position & (inlet->tracer.memory.ring_size - 1)));
}

/* Returns how many bytes of the ring's next packet this drain can read, or 0 if a program is
 * writing there. */
static uint64_t measure_packet(const struct kernel_inlet *inlet, const struct kernel_ring *ring)
{
	const struct kernel_memory *memory = &inlet->tracer.memory;
	uint64_t start = ring->tail - ring->tail % memory->packet_size;
	uint64_t end = kernel_ring_find_end(memory, ring->area, start);
	return end ? MIN(end, ring->head) - ring->tail : 0;
}

static struct ring_slice find_slice(void *argument, uint32_t index, uint64_t size, uint64_t until)
{
	const struct kernel_inlet *inlet = argument;
	const struct kernel_ring *ring = &inlet->rings[index];
	uint64_t available = measure_packet(inlet, ring);
	struct ring_slice slice = { 0 };
	while (slice.size < MIN(size, available)) {
		const struct kernel_record *record =
			record_at(inlet, ring, ring->tail + slice.size);
		if (record->type == KERNEL_TYPE_NONE)
			return (struct ring_slice){ available, slice.time };
		if (record->time > until)
			break;
		slice = (struct ring_slice){ slice.size + 8 * record->words, record->time };
	}
	return slice;
}

static bool take_records(void *argument, uint32_t index, uint64_t size)
{
	struct kernel_inlet *inlet = argument;
	struct kernel_ring *ring = &inlet->rings[index];
	const struct kernel_memory *memory = &inlet->tracer.memory;
	uint64_t end = ring->tail + size;
	if (ring->tail % memory->packet_size == 0)
		note_lost(ring, LOSS_BUFFER_FULL,
			  ring->area->packets[ring->tail % memory->ring_size / memory->packet_size]
				  .lost,
			  record_at(inlet, ring, ring->tail)->time);
	while (ring->tail < end) {
		const struct kernel_record *record = record_at(inlet, ring, ring->tail);
		if (record->type == KERNEL_TYPE_NONE) {
			ring->tail = end;
			break;
		}
		if (!(record->marks & MARK_PENDING))
			kernel_transcode(&inlet->transcoder, &ring->lane, record, record);
		else if (!take_pending(inlet, ring, record))
			break;
		ring->tail += 8 * record->words;
	}
	// Programs may write here again once they see it.
	store_release(&ring->area->tail, ring->tail);
	return ring->tail >= end;
}

static const struct ring_reader ring_reader = { find_slice, take_records };

/* False if there is more, which is not yet ready. */
static bool drain_ring(struct kernel_inlet *inlet, struct kernel_ring *ring, struct drain *drain,
		       bool takes_all)
{
	uint64_t goal =
		ring->head - (takes_all ? 0 : ring->head % inlet->tracer.memory.packet_size);
	bool ready = true;
	while (ready && ring->tail < goal) {
		drain_mind_size(drain);
		uint64_t size = measure_packet(inlet, ring);
		ready = size ? take_records(inlet, ring->index, size) : ring->tail >= goal;
	}
	ctf_stream_flush(ring->lane.stream);
	return ready;
}

static void lose(struct kernel_inlet *inlet, enum loss cause, uint64_t count)
{
	recording_lose(inlet->recording, KERNEL_UID, cause, count);
}

static void read_counters(struct kernel_inlet *inlet)
{
	for (uint32_t i = 0; i < inlet->tracer.memory.ring_count; i++)
		for (int cause = 0; cause < LOSS_COUNT; cause++)
			// The packets of a ring that is drained say when it was full.
			if (cause != LOSS_BUFFER_FULL || inlet->recording->is_kept)
				lose(inlet, cause,
				     counter_rise(&inlet->rings[i].lost[cause],
						  inlet->rings[i].area->lost[cause]));
	lose(inlet, LOSS_NO_BUFFER,
	     counter_rise(&inlet->without_ring, inlet->tracer.memory.globals->without_ring));
	output_count_unbinned(inlet->recording->output,
			      counter_rise(&inlet->unbinned,
					   inlet->tracer.memory.globals->unbinned));
	if (inlet->is_closed)
		return;
	lose(inlet, LOSS_SKIPPED, tracer_take_misses(&inlet->tracer));
	if (inlet->recording->timebase.now >= inlet->next_sweep) {
		lose(inlet, LOSS_MISSED_RETURN, tracer_sweep_calls(&inlet->tracer));
		inlet->next_sweep = inlet->recording->timebase.now + SWEEP_PERIOD;
	}
}

void kernel_inlet_list_rings(struct kernel_inlet *inlet, struct drain *drain)
{
	if (!inlet->rings)
		return;
	ring_buffer__consume(inlet->side);
	if (!inlet->is_closed)
		follow_processes(inlet);
	if (inlet->recording->wants_wake)
		atomic_store(&inlet->tracer.memory.globals->wants_wake, 1);
	for (uint32_t i = 0; i < inlet->tracer.memory.ring_count && !inlet->recording->is_kept;
	     i++) {
		struct kernel_ring *ring = &inlet->rings[i];
		ring->head = load_relaxed(&ring->area->head);
		struct waiting_ring waiting = { &ring_reader, inlet, i,
						.stream = ring->lane.stream };
		drain_add_ring(drain, waiting, ring->head - ring->tail);
	}
}

uint64_t kernel_inlet_drain(struct kernel_inlet *inlet, struct drain *drain, uint64_t *settled)
{
	bool thorough = drain->is_thorough;
	bool is_prompt = inlet->tracer.hooks.environment.is_prompt;
	uint64_t pause = !inlet->tracer.hooks.has_quiet ? UINT64_MAX :
			 is_prompt			? NS_PER_MS :
							  QUIET_PERIOD;
	for (uint32_t i = 0; i < inlet->tracer.memory.ring_count && !inlet->recording->is_kept;
	     i++) {
		struct kernel_ring *ring = &inlet->rings[i];
		bool takes_all = thorough || is_prompt || ring->is_behind,
		     ready = drain_ring(inlet, ring, drain, takes_all);
		ring->is_behind = takes_all && !ready;
		pause = ready ? pause : is_prompt ? RETRY_PERIOD / 16 : RETRY_PERIOD;
		*settled = ready ? *settled : MIN(*settled, ring->lane.stream->time);
	}
	if (thorough && inlet->recording->is_kept)
		kernel_inlet_sweep_amendments(inlet);
	output_flush_sides(inlet->recording->output);
	if (thorough)
		read_counters(inlet);
	return pause;
}

void kernel_inlet_close(struct kernel_inlet *inlet)
{
	// While returns are still followed, or each call in progress could seem to have missed its
	// own.
	if (inlet->rings) {
		follow_processes(inlet);
		lose(inlet, LOSS_MISSED_RETURN, tracer_sweep_calls(&inlet->tracer));
	}
	inlet->next_sweep = UINT64_MAX;
	tracer_switch(&inlet->tracer, false);
	timebase_advance(&inlet->recording->timebase);
	if (inlet->rings)
		read_counters(inlet);
	inlet->is_closed = true;
}

void kernel_inlet_flush(struct kernel_inlet *inlet)
{
	struct recording *recording = inlet->recording;
	struct drain drain = { recording, .is_thorough = true };
	inlet->is_impatient = true;
	for (uint32_t i = 0;
	     inlet->rings && !recording->is_kept && i < inlet->tracer.memory.ring_count; i++) {
		// A program may have been preempted in the middle of its record.
		struct kernel_ring *ring = &inlet->rings[i];
		ring->head = load_relaxed(&ring->area->head);
		int tries = 1000;
		while (!drain_ring(inlet, ring, &drain, true) && --tries)
			usleep(1000);
		timebase_advance(&recording->timebase);
		note_lost(ring, LOSS_BUFFER_FULL, ring->area->lost[LOSS_BUFFER_FULL],
			  recording->timebase.now);
		ctf_stream_flush(ring->lane.stream);
		if (!tries) {
			recording->has_gaps = true;
			recording->warn(error_new("a task on CPU %u never finished its event, so "
						  "the last ones there are missing",
						  ring->lane.cpu));
		}
	}
	if (inlet->rings)
		read_counters(inlet);
	inlet->is_impatient = false;
}

void kernel_inlet_measure(const struct kernel_inlet *inlet, struct usage_of_rings *usage)
{
	const struct kernel_memory *memory = &inlet->tracer.memory;
	usage->ring_size = memory->ring_size;
	usage->has_state = inlet->state.length;
	for (const struct kernel_ring *ring = inlet->rings;
	     ring && ring < inlet->rings + memory->ring_count; ring++)
		usage_add_ring(usage, ring->area->head - ring->tail, memory->ring_size,
			       memory->packet_size, ring->area->lost[LOSS_BUFFER_FULL]);
}

void kernel_inlet_finish(struct kernel_inlet *inlet)
{
	struct recording *recording = inlet->recording;
	kernel_inlet_flush(inlet);
	if (tracer_missed_tasks(&inlet->tracer)) {
		recording->has_gaps = true;
		recording->warn(error_new("the kernel skipped the program that follows forks, so a "
					  "new task may not have been traced"));
	}
}

size_t kernel_inlet_count_slow(const struct kernel_inlet *inlet)
{
	return hooks_count_slow(&inlet->tracer.hooks);
}

void kernel_inlet_switch(struct kernel_inlet *inlet, bool on)
{
	tracer_switch(&inlet->tracer, on);
	if (on)
		cause_switches(inlet);
}

static void take_cpu(void *argument, uint32_t cpu)
{
	struct kernel_memory **memories = argument;
	kernel_memory_take_cpu(memories[0], memories[1], cpu);
}

/*
 * An event runs the old program and the new one in turn, so a switch that is thrown from another
 * CPU, or at a set time, can fall between them. While we run on its CPU, no event is half done.
 */
void kernel_inlet_take_over(struct kernel_inlet *inlet, struct kernel_inlet *old)
{
	const struct geometry *geometry = &inlet->tracer.options.geometry;
	struct kernel_memory *memories[] = { &inlet->tracer.memory, &old->tracer.memory };
	tour_finish(tour_start(geometry, take_cpu, memories));
	if (!handover_by_timers(&inlet->tracer, &old->tracer)) {
		inlet->recording->has_gaps = true;
		inlet->recording->warn(error_new("a CPU stayed busy in the kernel while the rules "
						 "changed, so one of its events may be missing or "
						 "repeated"));
	}
	tracer_switch(&old->tracer, false);
	kernel_memory_switch(&inlet->tracer.memory, geometry, true);
}

void kernel_inlet_read_counts(const struct kernel_inlet *inlet, struct count_visitor *visitor)
{
	visitor->user = KERNEL_UID;
	tracer_read_counts(&inlet->tracer, visitor);
}
