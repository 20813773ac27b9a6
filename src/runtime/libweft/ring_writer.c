#include "runtime/libweft/ring_writer.h"

#include <sys/param.h>

#include "runtime/libweft/contexts.h"
#include "runtime/libweft/current_cpu.h"
#include "runtime/libweft/stack_capture.h"
#include "runtime/shm/raw_syscalls.h"

enum { LOCKED_PASSES_MAX = 8, WAIT_SLICE_NS = 50000000 };

enum outcome { WRITTEN, AGAIN, FULL, BUSY, CLOSED, NO_RING, TOO_LARGE, EXCLUDED };

/* The state of writing one record, across all its retries. */
struct attempt {
	const struct attachment *attachment;
	const struct payload *payload;
	uint32_t type;
	uint32_t size; /* the record's size in bytes */
	uint32_t cpu;
	uint32_t index; /* the ring's index in the buffer */
	uint64_t tail;	/* the ring's tail when the ring was found full */
	uint64_t time;
};

static struct ring *attempt_ring(const struct attempt *attempt)
{
	return &attempt->attachment->buffer.header->rings[attempt->index];
}

/* This avoids memcpy(), in which a thread sanitizer would see a race with the previous writer. */
static char *copy_bytes(char *into, const char *from, size_t size)
{
	for (; size >= 16; size -= 16, into += 16, from += 16)
		__builtin_memcpy(into, from, 16);
	while (size--)
		*into++ = *from++;
	return into;
}

char *pieces_copy(char *into, const struct piece *pieces)
{
	for (; pieces->data; pieces++)
		into = copy_bytes(into, pieces->data, pieces->size);
	return into;
}

static void commit_locked(const struct commit *commit, const struct piece *pieces)
{
	*(struct record_header *)commit->into =
		(struct record_header){ commit->tag, commit->time, commit->writer };
	pieces_copy(commit->into + sizeof(struct record_header), pieces);
	if (record_type(commit->tag) >= RECORD_FIRST_EVENT)
		__builtin_memcpy(commit->into + record_size(commit->tag) - sizeof(commit->cpu),
				 &commit->cpu, sizeof(commit->cpu));
	// Pairs with the recorder's acquire of head.
	store_release(&commit->ring->head, commit->new_head);
}

static bool append(struct attempt *attempt, uint64_t head, uint32_t type, uint32_t size,
		   uint64_t writer)
{
	static const struct piece nothing;
	const struct attachment *attachment = attempt->attachment;
	const struct piece *pieces = type != RECORD_PACKET && writer ? attempt->payload->pieces :
								       &nothing;
	attempt->time = thread_now(attachment->clock);
	struct commit commit = {
		.area = rseq_area(),
		.cpu = attempt->cpu,
		.ring = attempt_ring(attempt),
		.head = head,
		.new_head = head + size,
		.into = ring_view_at(&attachment->ring_views[attempt->index], head),
		.tag = record_tag(type, size),
		.time = attempt->time,
		.writer = writer,
	};
	if (attachment->buffer.mode == BUFFER_RSEQ)
		return rseq_commit_pieces(&commit, pieces);
	commit_locked(&commit, pieces);
	return true;
}

static bool fits_packet(const struct attempt *attempt, uint32_t packet_size)
{
	return sizeof(struct record_header) + attempt->size + PACKET_SLACK <= packet_size;
}

/* Takes one step: ends a packet, begins one, or writes the event. */
static enum outcome ring_step(struct attempt *attempt)
{
	const struct ring_view *view = &attempt->attachment->ring_views[attempt->index];
	struct ring *ring = attempt_ring(attempt);
	// For a locked ring this pairs with buffer_reader_close(), which stores closed and then
	// loads owner.
	if (atomic_load(&ring->closed))
		return CLOSED;
	if (!fits_packet(attempt, view->packet_size))
		return TOO_LARGE;
	bool overwrites = attempt->attachment->delivery == DELIVERY_OVERWRITE;
	uint64_t head = load_relaxed(&ring->head);
	uint32_t left = view->packet_size - (head & (view->packet_size - 1));
	if (left < PACKET_SLACK || head % 4)
		return BUSY; /* only a stray write leaves such a head */

	if (left == view->packet_size) {
		// Pairs with the release in app_ring_release(): the recorder has read these bytes.
		attempt->tail = load_acquire(&ring->tail);
		if (!overwrites &&
		    (int64_t)(head + left - attempt->tail) > (int64_t)ring_view_size(view))
			return FULL;
		// A recorder that is copying the old packet must see head move on before it sees
		// any byte of the new packet.
		if (overwrites)
			atomic_thread_fence(memory_order_seq_cst);
		append(attempt, head, RECORD_PACKET, sizeof(struct record_header),
		       load_relaxed(&ring->lost));
		return AGAIN;
	}
	if (attempt->size + PACKET_SLACK > left) {
		uint64_t stride = ring_wake_stride(ring_view_size(view), view->packet_size);
		if (append(attempt, head, RECORD_PAD, left, 0) && (head + left) % stride == 0 &&
		    !overwrites)
			sys_futex_wake(&attempt->attachment->slot->doorbell);
		return AGAIN;
	}
	return append(attempt, head, attempt->type, attempt->size, this_thread.writer) ? WRITTEN :
											 AGAIN;
}

/* Passes over rings that are held or full, so a stopped or killed writer holds up no other. */
static enum outcome locked_step(struct attempt *attempt)
{
	uint32_t count = attempt->attachment->buffer.ring_count;
	uint32_t first = this_thread.locked_ring;
	uint32_t full_ring = count;
	for (uint32_t i = 0; i < count; i++) {
		attempt->index = (first + i) % count;
		struct ring *ring = attempt_ring(attempt);
		uint64_t nobody = 0;
		if (!atomic_compare_exchange_strong(&ring->owner, &nobody, this_thread.writer))
			continue;
		enum outcome outcome = AGAIN;
		for (int steps = 0; steps < 3 && outcome == AGAIN; steps++)
			outcome = ring_step(attempt);
		store_release(&ring->owner, 0);
		if (outcome == WRITTEN)
			this_thread.locked_ring = attempt->index;
		if (outcome == WRITTEN || outcome == CLOSED)
			return outcome;
		if (outcome == FULL)
			full_ring = attempt->index;
	}
	attempt->index = full_ring;
	return full_ring < count ? FULL : AGAIN;
}

static enum outcome attempt_write(struct attempt *attempt)
{
	const struct attachment *attachment = attempt->attachment;
	enum outcome outcome = AGAIN;
	int attempts = attachment->buffer.mode == BUFFER_LOCKED ? LOCKED_PASSES_MAX : ATTEMPTS_MAX;
	for (int i = 0; i < attempts && outcome == AGAIN; i++) {
		attempt->index = attempt->cpu = current_cpu_inline();
		enum cpu_role role = attachment_cpu_role(attachment, attempt->cpu);
		if (role == CPU_EXCLUDED)
			outcome = EXCLUDED;
		else if (attachment->buffer.mode == BUFFER_LOCKED)
			outcome = locked_step(attempt);
		else if (cpu_has_ring(role) && attempt->cpu < attachment->rseq_rings)
			outcome = ring_step(attempt);
		else
			outcome = NO_RING;
	}
	return outcome == AGAIN ? BUSY : outcome;
}

/* Waits in slices, so as to notice a recorder that has died. */
static enum outcome attempt_write_waiting(struct attempt *attempt)
{
	const struct attachment *attachment = attempt->attachment;
	enum outcome outcome = attempt_write(attempt);
	if (outcome != FULL || !attachment->block_ns)
		return outcome;
	uint64_t start = thread_now(RECORD_CLOCK_MONOTONIC);
	for (uint64_t waited = 0;
	     outcome == FULL && waited < attachment->block_ns && attachment_is_live(attachment);
	     waited = thread_now(RECORD_CLOCK_MONOTONIC) - start) {
		sys_futex_wake(&attachment->slot->doorbell);
		sys_futex_wait((const void *)&attempt_ring(attempt)->tail, (uint32_t)attempt->tail,
			       MIN(attachment->block_ns - waited, WAIT_SLICE_NS));
		outcome = attempt_write(attempt);
	}
	return outcome;
}

static void wake_if_wanted(const struct attachment *attachment)
{
	// Pairs with buffer_reader_list_rings(), which asks and then loads head: one sees the
	// other.
	atomic_thread_fence(memory_order_seq_cst);
	_Atomic uint32_t *wanted = &attachment->buffer.header->wants_wake;
	if (load_relaxed(wanted) && atomic_exchange(wanted, 0))
		sys_futex_wake(&attachment->slot->doorbell);
}

/* Writes the event. Returns the counter to raise if the event was lost, and otherwise NULL. */
static _Atomic uint64_t *deliver(struct attempt *attempt, enum outcome *outcome)
{
	const struct attachment *attachment = attempt->attachment;
	const struct buffer *buffer = &attachment->buffer;
	*outcome = EXCLUDED;
	if (attempt->type == TYPE_UNSELECTED ||
	    attachment_cpu_role(attachment, current_cpu_inline()) == CPU_EXCLUDED)
		return NULL;
	*outcome = NO_RING;
	if (!buffer->header)
		return &attachment->join_errors->no_buffer;
	_Atomic uint64_t *counters = buffer->header->counters;
	if (attempt->type == TYPE_UNREGISTERED)
		return &counters[COUNTER_REGISTRY_FULL];
	if (!fits_packet(attempt, buffer->packet_size))
		return &counters[COUNTER_TOO_LARGE];

	switch (*outcome = attempt_write_waiting(attempt)) {
	case WRITTEN:
		if (attachment->delivery == DELIVERY_WAKE_PER_EVENT)
			wake_if_wanted(attachment);
		if (attempt->payload->is_truncated)
			add_relaxed(&counters[COUNTER_TRUNCATED], 1);
		return NULL;
	case FULL:
		return &attempt_ring(attempt)->lost;
	case BUSY:
		return &counters[COUNTER_BUSY];
	case TOO_LARGE:
		return &counters[COUNTER_TOO_LARGE];
	case NO_RING:
		return &counters[COUNTER_NO_RING];
	default:
		return NULL;
	}
}

static uint64_t put_payload(struct binding *binding, const struct attachment *attachment,
			    uint32_t type, const struct payload *payload)
{
	int saved = errno;
	size_t cpu_size = attachment->buffer.mode == BUFFER_LOCKED ? sizeof(uint32_t) : 0;
	struct attempt attempt = {
		.attachment = attachment,
		.payload = payload,
		.type = type,
		.size = align_up(sizeof(struct record_header) + payload->size + cpu_size, 4),
	};
	enum outcome outcome;
	_Atomic uint64_t *lost = deliver(&attempt, &outcome);
	if (lost)
		add_relaxed(lost, 1);
	// A span's exit goes where its entry went, however much later.
	if (outcome == CLOSED)
		attachment_lose_to_successor(attachment);
	// The fast path fails at the end of each packet, so even the writers of a ring that is
	// never full come here, and notice a dead recorder.
	if (!attachment_is_live(attachment))
		binding_expire(binding);
	errno = saved;
	return outcome == WRITTEN ? attempt.time : thread_now(attachment->clock);
}

__attribute__((noinline)) uint64_t ring_write_with_contexts(struct binding *binding,
							    const struct attachment *attachment,
							    uint32_t type,
							    const struct payload *payload,
							    struct stack_options stacks)
{
	enum { STACK_PIECES = 2, OVERHEAD = 2 * sizeof(struct record_header) + PACKET_SLACK + 8 };
	char contexts[CONTEXTS_SIZE_MAX];
	struct piece pieces[1 + STACK_PIECES + PIECES_MAX], *piece = pieces;
	*piece++ = (struct piece){ contexts, contexts_store(attachment, contexts) };
	struct payload whole = { pieces, pieces->size + payload->size, payload->is_truncated };

	struct stack_capture stack = { .scratch = NULL };
	if (attachment->buffer.has_stacks) {
		uint32_t cpu = current_cpu_inline();
		size_t packet = cpu < attachment->rseq_rings ?
					attachment->ring_views[cpu].packet_size :
					attachment->buffer.packet_size;
		stack_capture(&stack, stacks, packet - MIN(packet, whole.size + OVERHEAD));
		for (int i = 0; i < STACK_PIECES; i++)
			whole.size += (*piece++ = stack.pieces[i]).size;
	}
	for (const struct piece *field = payload->pieces; (*piece++ = *field++).data;)
		continue;
	uint64_t time = put_payload(binding, attachment, type, &whole);
	stack_release(&stack);
	return time;
}

uint64_t ring_write(struct binding *binding, const struct attachment *attachment, uint32_t type,
		    const struct payload *payload)
{
	if (!attachment->needs_general_path)
		return put_payload(binding, attachment, type, payload);
	const struct binding_target *target = binding->targets;
	while (target->attachment != attachment)
		target++;
	return ring_write_with_contexts(binding, attachment, type, payload, target->stacks);
}

/* Writes a thread's name to a ring. Returns false if the ring had no room. */
static bool put_name(const struct attachment *attachment, const struct name_entry *entry)
{
	struct name_record record = { .time = entry->time, .program = entry->program };
	__builtin_memcpy(record.thread, entry->thread, NAME_SIZE);
	__builtin_memcpy(record.process, entry->process, NAME_SIZE);
	const struct piece pieces[] = { { &record, sizeof(record) }, { NULL, 0 } };
	struct attempt attempt = { attachment, &(struct payload){ pieces, sizeof(record), false },
				   RECORD_PAD,
				   .size = sizeof(struct record_header) + sizeof(record) };
	return attempt_write_waiting(&attempt) == WRITTEN;
}

/*
 * Returns a number that changes when this thread's ring begins a packet, or the thread moves to
 * another ring.
 */
static uint64_t current_packet(const struct attachment *attachment)
{
	uint32_t ring = attachment->rseq_rings ? current_cpu_inline() : this_thread.locked_ring;
	ring %= attachment->buffer.ring_count;
	return load_relaxed(&attachment->buffer.header->rings[ring].head) /
		       attachment->ring_views[ring].packet_size * CPU_LIMIT +
	       ring + 1;
}

bool announce_thread_name(const struct attachment *attachment, const struct name_entry *entry)
{
	// The last eighth of the log is for the threads that pass this test at the same moment. A
	// buffer that counts has no rings.
	const struct buffer_header *header = attachment->buffer.header;
	uint64_t read = load_relaxed(&header->names_read);
	if (load_relaxed(&header->logged[LOG_NAMES]) - read < LOG_LENGTH * 7 / 8 ||
	    attachment->buffer.table_size) {
		attachment_log_name(attachment, entry);
		return true;
	}
	if (!attachment_is_live(attachment))
		return true;
	if (attachment->delivery != DELIVERY_OVERWRITE)
		return put_name(attachment, entry);
	// This ring will overwrite the name, so each packet with the thread's events needs it.
	if (this_thread.named_packet != current_packet(attachment) && put_name(attachment, entry))
		this_thread.named_packet = current_packet(attachment);
	return false;
}

uint64_t ring_write_bytes(struct binding *binding, const struct attachment *attachment,
			  uint32_t type, const void *fields, uint32_t size)
{
	const struct piece pieces[] = { { fields, size }, { NULL, 0 } };
	return ring_write(binding, attachment, type, &(struct payload){ pieces, size, false });
}
