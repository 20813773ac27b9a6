#include "bpf/write_record.h"

#include <sys/param.h>

#include "bpf/count.h"
#include "bpf/stacks.h"
#include "bpf/store_field.h"
#include "runtime/shm/ring.h"

/* An attempt to reserve fails only if another program wrote while the clock was being read. */
enum { TRIES_MAX = 5 };

_Static_assert(STAGED_RECORD_AT + KERNEL_RECORD_MAX + STRING_BUFFER_SIZE <= SCRATCH_SIZE,
	       "a record must fit");

/* Loads the record's size: `fixed_size`, or FRAME_SIZE if that is 0. */
static void emit_size(struct assembly *code, struct reg into, size_t fixed_size)
{
	if (fixed_size)
		asm_move(code, into, fixed_size);
	else
		frame_load(code, into, FRAME_SIZE);
}

/*
 * Turns the ring position in R1 into an address from which the offset of `packets[0]` in struct
 * cpu_area leads to that position's packet.
 */
static void emit_packet_address(struct generator *gen)
{
	const struct kernel_memory *memory = gen->config->memory;
	asm_op(&gen->code, BPF_AND, R1, memory->ring_size - 1);
	asm_op(&gen->code, BPF_RSH, R1, __builtin_ctz(memory->packet_size));
	asm_op(&gen->code, BPF_LSH, R1, __builtin_ctz(sizeof(struct kernel_packet)));
	asm_op(&gen->code, BPF_ADD, R1, AREA);
}

/*
 * Commits R2 bytes at the ring position in R1. BPF_FETCH makes the addition a full barrier, so the
 * recorder sees the record's bytes before it sees the new `committed`.
 */
static void emit_commit(struct generator *gen)
{
	emit_packet_address(gen);
	asm_atomic(&gen->code, BPF_ADD | BPF_FETCH, R1, offsetof(struct cpu_area, packets), R2);
}

/* Turns the ring position in a register into the address of that byte. */
static void emit_ring_address(struct generator *gen, struct reg position)
{
	asm_op(&gen->code, BPF_AND, position, gen->config->memory->ring_size - 8);
	asm_op(&gen->code, BPF_ADD, position, AREA);
	asm_op(&gen->code, BPF_ADD, position, sizeof(struct cpu_area));
}

/* Wakes the recorder with a message that is too short to be taken for late fields. */
static void emit_wake(struct generator *gen)
{
	struct assembly *code = &gen->code;
	asm_address(code, R2, FRAME, FRAME_POSITION);
	asm_move(code, R3, 8);
	asm_move(code, R4, BPF_RB_FORCE_WAKEUP);
	asm_map(code, R1, gen->config->memory->ringbuf_fd);
	asm_call(code, BPF_FUNC_ringbuf_output);
}

/* Jumps to `full` unless the packet that begins at position R3 may be written. Keeps R2 and R3. */
static void emit_check_packet_free(struct generator *gen, label full)
{
	struct assembly *code = &gen->code;
	const struct kernel_memory *memory = gen->config->memory;
	asm_move(code, R1, R3);
	if (!gen->config->overwrites) {
		asm_load(code, 8, R4, AREA, offsetof(struct cpu_area, tail));
		asm_op(code, BPF_SUB, R1, R4);
		asm_if(code, R1, BPF_JSGT, memory->ring_size - memory->packet_size, full);
		return;
	}
	emit_packet_address(gen);
	asm_load(code, 8, R4, R1, offsetof(struct cpu_area, packets));
	asm_op(code, BPF_RSH, R4, __builtin_ctz(memory->packet_size));
	asm_move(code, R1, R3);
	asm_op(code, BPF_RSH, R1, __builtin_ctzll(memory->ring_size));
	asm_if(code, R4, BPF_JLT, R1, full);
}

/*
 * Runs when the reserved record is the first of a packet, at position R3. RECORD holds the old
 * `head`. The code commits the unused end of the previous packet, notes the losses so far, and
 * wakes the recorder if that is due. It falls through or jumps to `after`.
 */
static void emit_begin_packet(struct generator *gen, label after)
{
	struct assembly *code = &gen->code;
	const struct kernel_memory *memory = gen->config->memory;
	label no_gap = asm_label(code);
	asm_move(code, R2, R3);
	asm_op(code, BPF_SUB, R2, RECORD);
	asm_if(code, R2, BPF_JEQ, 0, no_gap);
	asm_move(code, R1, RECORD);
	emit_ring_address(gen, RECORD);
	asm_store(code, 8, RECORD, 0, KERNEL_TYPE_NONE);
	emit_commit(gen);
	asm_place(code, no_gap);

	asm_move(code, R1, R3);
	emit_packet_address(gen);
	asm_load(code, 8, R2, AREA, offsetof(struct cpu_area, lost[LOSS_BUFFER_FULL]));
	asm_store(code, 8, R1, offsetof(struct cpu_area, packets[0].lost), R2);
	if (gen->must_not_wake || gen->config->overwrites)
		return;
	uint64_t stride = ring_wake_stride(memory->ring_size, memory->packet_size);
	asm_if(code, R3, BPF_JEQ, 0, after);
	asm_if(code, R3, BPF_JSET, stride - 1, after);
	emit_wake(gen);
}

/*
 * Reserves `fixed_size` bytes in the ring, or FRAME_SIZE bytes if that is 0. Sets RECORD,
 * FRAME_TIME and FRAME_POSITION, or counts the event as lost and jumps to `lost`.
 */
static void emit_reserve(struct generator *gen, size_t fixed_size, label lost)
{
	struct assembly *code = &gen->code;
	const struct kernel_memory *memory = gen->config->memory;
	int64_t packet = memory->packet_size;
	label again = asm_label(code), fits = asm_label(code), full = asm_label(code);
	label won = asm_label(code), inside = asm_label(code);
	frame_store(code, FRAME_COUNTER, TRIES_MAX);
	asm_place(code, again);
	asm_load(code, 8, RECORD, AREA, offsetof(struct cpu_area, head));
	asm_call(code, BPF_FUNC_ktime_get_ns);
	frame_store(code, FRAME_TIME, R0);

	// At offset 0 the subtraction wraps, so one test also finds a packet not yet begun.
	emit_size(code, R2, fixed_size);
	asm_move(code, R3, RECORD);
	asm_address(code, R1, RECORD, -1);
	asm_op(code, BPF_AND, R1, packet - 1);
	asm_op(code, BPF_ADD, R1, R2);
	asm_if(code, R1, BPF_JLT, packet, fits);
	asm_op(code, BPF_ADD, R3, packet - 1);
	asm_op(code, BPF_AND, R3, -packet);
	emit_check_packet_free(gen, full);

	asm_place(code, fits);
	asm_op(code, BPF_ADD, R2, R3);
	asm_move(code, R0, RECORD);
	asm_atomic(code, BPF_CMPXCHG, AREA, offsetof(struct cpu_area, head), R2);
	asm_if(code, R0, BPF_JEQ, RECORD, won);
	frame_load(code, R1, FRAME_COUNTER);
	asm_op(code, BPF_SUB, R1, 1);
	frame_store(code, FRAME_COUNTER, R1);
	asm_if(code, R1, BPF_JNE, 0, again);
	emit_count_loss(gen, LOSS_BUSY);
	asm_goto(code, lost);
	asm_place(code, full);
	emit_count_loss(gen, LOSS_BUFFER_FULL);
	asm_goto(code, lost);

	asm_place(code, won);
	frame_store(code, FRAME_POSITION, R3);
	asm_if(code, R3, BPF_JSET, packet - 1, inside);
	emit_begin_packet(gen, inside);
	asm_place(code, inside);
	frame_load(code, RECORD, FRAME_POSITION);
	emit_ring_address(gen, RECORD);
}

/* Stores the time in the reserved record, commits it, and wakes a recorder that asked for that. */
static void emit_commit_record(struct generator *gen, size_t fixed_size)
{
	frame_load(&gen->code, R1, FRAME_TIME);
	asm_store(&gen->code, 8, RECORD, offsetof(struct kernel_record, time), R1);
	frame_load(&gen->code, R1, FRAME_POSITION);
	emit_size(&gen->code, R2, fixed_size);
	emit_commit(gen);
	if (!gen->config->wake_per_event || gen->must_not_wake)
		return;
	label after = asm_label(&gen->code);
	asm_map_value(&gen->code, R1, gen->config->memory->globals_fd,
		      offsetof(struct globals, wants_wake));
	asm_load(&gen->code, 8, R2, R1, 0);
	asm_if(&gen->code, R2, BPF_JEQ, 0, after);
	asm_store(&gen->code, 8, R1, 0, 0);
	emit_wake(gen);
	asm_place(&gen->code, after);
}

/* Returns the size of a record up to the end of its last slot. */
static size_t fixed_size_of(const struct generator *gen, const struct kernel_event *event)
{
	size_t size = kernel_record_fields_at(gen->config);
	for (size_t i = 0; i < kernel_event_recorded_count(event); i++)
		size += field_fetch_slot_size(&event->field_fetches[i]);
	return size;
}

void emit_contexts(struct generator *gen)
{
	const struct program_config *config = gen->config;
	emit_fetch(gen, &config->writer, 0);
	asm_store(&gen->code, 8, RECORD, offsetof(struct kernel_record, writer), R0);
	emit_store_field(gen, &config->contexts[CONTEXT_PROCNAME],
			 offsetof(struct kernel_record, name), 0, 0);
	int at = sizeof(struct kernel_record);
	for (uint64_t set = config->recorded_contexts; set;) {
		const struct field_fetch *field_fetch = &config->contexts[contexts_take(&set)];
		emit_store_field(gen, field_fetch, at, 0, 0);
		at += (int)field_fetch_slot_size(field_fetch);
	}
	for (unsigned i = 0; i < config->counter_count; i++)
		emit_store_field(gen, &(struct field_fetch){ .fetch = config->counters[i] },
				 at + 8 * (int)i, 0, 0);
}

/* Stores the record's first word, which has its type id and fixed size, and then its fields. */
static void emit_fields(struct generator *gen, const struct kernel_event *event, label too_large)
{
	struct assembly *code = &gen->code;
	frame_load(code, R1, FRAME_TYPE);
	asm_op(code, BPF_OR, R1, fixed_size_of(gen, event) / 8 << 16);
	asm_store(code, 8, RECORD, 0, R1);

	int at = (int)kernel_record_fields_at(gen->config);
	unsigned fallible = 0;
	for (size_t i = 0; i < kernel_event_recorded_count(event); i++) {
		const struct field_fetch *field_fetch = &event->field_fetches[i];
		emit_store_field(gen, field_fetch, at,
				 field_fetch->may_fail ? field_unread_bit(fallible++) : 0,
				 too_large);
		at += (int)field_fetch_slot_size(field_fetch);
	}
}

void emit_stage_record(struct generator *gen, const struct kernel_event *event, bool is_for_ring)
{
	struct assembly *code = &gen->code;
	label too_large = asm_label(code), after = asm_label(code);
	frame_load(code, RECORD, FRAME_SCRATCH);
	asm_op(code, BPF_ADD, RECORD, STAGED_RECORD_AT);
	asm_store(code, 8, RECORD, STAGED_SIZE_AT, fixed_size_of(gen, event));
	emit_fields(gen, event, too_large);

	asm_load(code, 8, R1, RECORD, STAGED_SIZE_AT);
	asm_op(code, BPF_ADD, R1, 7);
	asm_op(code, BPF_AND, R1, -8);
	const struct kernel_memory *memory = gen->config->memory;
	bool has_stacks = is_for_ring && event->stacks.kinds;
	if (has_stacks) {
		asm_if(code, R1, BPF_JGT, KERNEL_RECORD_MAX, too_large);
		frame_store(code, FRAME_SIZE, R1);
		emit_stacks(gen, event->stacks);
		frame_load(code, R1, FRAME_SIZE);
	}
	asm_if(code, R1, BPF_JLE,
	       MIN(has_stacks ? memory->record_max : KERNEL_RECORD_MAX,
		   is_for_ring ? memory->packet_size : UINT32_MAX),
	       after);
	asm_place(code, too_large);
	emit_count_loss(gen, LOSS_TOO_LARGE);
	asm_goto(code, gen->done);
	asm_place(code, after);
	frame_store(code, FRAME_SIZE, R1);
	asm_op(code, BPF_RSH, R1, 3);
	asm_store(code, 2, RECORD, offsetof(struct kernel_record, words), R1);
}

void emit_send_staged(struct generator *gen, label lost)
{
	struct assembly *code = &gen->code;
	emit_reserve(gen, 0, lost);
	asm_move(code, R1, RECORD);
	frame_load(code, R2, FRAME_SIZE);
	frame_load(code, R3, FRAME_SCRATCH);
	asm_op(code, BPF_ADD, R3, STAGED_RECORD_AT);
	emit_read(gen, ACCESS_KERNEL);
	emit_commit_record(gen, 0);

	frame_load(code, R0, FRAME_RING);
	asm_op(code, BPF_LSH, R0, RECORD_ID_RING_SHIFT);
	frame_load(code, R1, FRAME_POSITION);
	asm_op(code, BPF_XOR, R0, R1);
}

bool record_is_fixed(const struct generator *gen, const struct kernel_event *event)
{
	for (size_t i = 0; i < kernel_event_recorded_count(event); i++)
		if (field_fetch_is_variable(&event->field_fetches[i]))
			return false;
	return !event->stacks.kinds &&
	       fixed_size_of(gen, event) <= gen->config->memory->packet_size;
}

void emit_record(struct generator *gen, const struct kernel_event *event)
{
	label after = asm_label(&gen->code);
	if (gen->config->counts) {
		emit_count(gen, event, 0);
	} else if (record_is_fixed(gen, event)) {
		emit_reserve(gen, fixed_size_of(gen, event), after);
		emit_contexts(gen);
		emit_fields(gen, event, 0);
		emit_commit_record(gen, fixed_size_of(gen, event));
	} else {
		emit_claim_scratch(gen);
		emit_stage_record(gen, event, true);
		emit_contexts(gen);
		emit_send_staged(gen, after);
	}
	asm_place(&gen->code, after);
}

void emit_late_fields(struct generator *gen, bool is_staged)
{
	struct assembly *code = &gen->code;
	const struct kernel_memory *memory = gen->config->memory;
	if (!is_staged) {
		asm_address(code, RECORD, FRAME, FRAME_TEMP);
		asm_store(code, 8, RECORD, 0, KERNEL_TYPE_NONE);
		frame_store(code, FRAME_SIZE, offsetof(struct kernel_record, writer));
	}
	asm_store(code, 8, RECORD, offsetof(struct kernel_record, time), R0);

	// The recorder is woken only when late fields pile up.
	label few = asm_label(code);
	asm_map(code, R1, memory->ringbuf_fd);
	asm_move(code, R2, BPF_RB_AVAIL_DATA);
	asm_call(code, BPF_FUNC_ringbuf_query);
	asm_move(code, R4, BPF_RB_NO_WAKEUP);
	asm_if(code, R0, BPF_JLT, memory->ringbuf_size / 16, few);
	asm_move(code, R4, BPF_RB_FORCE_WAKEUP);
	asm_place(code, few);
	asm_map(code, R1, memory->ringbuf_fd);
	asm_move(code, R2, RECORD);
	frame_load(code, R3, FRAME_SIZE);
	asm_call(code, BPF_FUNC_ringbuf_output);
}

void emit_advance_type(struct assembly *code, enum phase phase)
{
	frame_load(code, R1, FRAME_TYPE);
	asm_op(code, BPF_ADD, R1, phase - PHASE_ENTRY);
	frame_store(code, FRAME_TYPE, R1);
}
