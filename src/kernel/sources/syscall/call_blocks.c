#include "kernel/sources/syscall/call_blocks.h"

#include "bpf/count.h"
#include "bpf/write_record.h"
#include "kernel/attach/registers.h"
#include "kernel/sources/syscall/compat32.h"
#include "kernel/sources/syscall/saved_fields.h"

static label add_block(struct syscall_builder *builder,
		       void (*emit)(struct syscall_builder *builder))
{
	struct asm_mark begun = block_begin(&builder->gen.code);
	emit(builder);
	asm_goto(&builder->gen.code, builder->gen.done);
	return block_end(&builder->blocks, &builder->gen.code, begun);
}

static const struct kernel_event *phase_of(const struct syscall_builder *builder, enum phase phase)
{
	return &builder->call->site->events[phase];
}

/* Points BASE to the registers, and makes fetches take the call's arguments from there. */
static void use_register_arguments(struct syscall_builder *builder)
{
	builder->gen.arguments_unread_at = 0;
	bool is_compat = builder->call->site->flags & SYSCALL_IS_COMPAT;
	memcpy(builder->gen.arguments, syscall_registers[is_compat], sizeof(*syscall_registers));
	builder->gen.argument_size = is_compat ? 4 : 8;
	frame_load(&builder->gen.code, BASE, FRAME_PT_REGS);
}

void use_saved_arguments(struct syscall_builder *builder)
{
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		builder->gen.arguments[i] = (int16_t)STATE(arguments[i]);
	builder->gen.argument_size = 8;
	builder->gen.arguments_unread_at =
		is_multiplexed(builder->call) ? STATE(arguments_are_unread) : 0;
	frame_load(&builder->gen.code, BASE, FRAME_STATE);
}

/*
 * Chooses where fetches find the arguments in code that a call may reach without a state. Only a
 * multiplexed call is sure to have one.
 */
static void use_arguments(struct syscall_builder *builder)
{
	if (is_multiplexed(builder->call))
		use_saved_arguments(builder);
	else
		use_register_arguments(builder);
}

/* Decodes a multiplexed call's arguments into its state, and makes fetches use those. */
static void emit_gather_arguments(struct syscall_builder *builder)
{
	use_register_arguments(builder);
	emit_multiplexed_arguments(&builder->gen, builder->call->site->number);
	use_saved_arguments(builder);
}

void emit_find_state(struct syscall_builder *builder, int flags)
{
	struct assembly *code = &builder->gen.code;
	asm_map(code, R1, builder->storage_fd);
	asm_move(code, R2, TASK);
	asm_move(code, R3, 0);
	asm_move(code, R4, flags);
	asm_call(code, BPF_FUNC_task_storage_get);
}

static void emit_unless_unread(struct assembly *code, label target)
{
	frame_load(code, R1, FRAME_UNREAD);
	asm_if(code, R1, BPF_JEQ, 0, target);
}

/* Sets STATE_RECORDS_EXIT if the entry passes the filter that decides on the exit. */
static void emit_decide_exit(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	if (!program_is_conditional(&builder->call->filters.exit_at_entry))
		return;
	label after = asm_label(&gen->code);
	emit_filter(gen, phase_of(builder, PHASE_ENTRY), &builder->call->filters.exit_at_entry,
		    after);
	emit_change_state_flags(&gen->code, BPF_OR, STATE_RECORDS_EXIT);
	asm_place(&gen->code, after);
}

/* Puts TASK's state in R0 and FRAME_STATE, or counts the event as lost and exits. */
static void emit_create_state(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	label has_state = asm_label(code);
	emit_find_state(builder, BPF_LOCAL_STORAGE_GET_F_CREATE);
	asm_if(code, R0, BPF_JNE, 0, has_state);
	emit_count_loss(gen, LOSS_NO_STATE);
	asm_goto(code, gen->done);

	asm_place(code, has_state);
	frame_store(code, FRAME_STATE, R0);
}

/* Starts the state of a new call, with its arguments if the exit will need them. */
static void emit_begin_state(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	emit_create_state(builder);
	frame_load(code, R1, FRAME_INDEX);
	asm_op(code, BPF_ADD, R1, 1);
	asm_store(code, 8, R0, STATE(row), R1);
	asm_store(code, 8, R0, STATE(flags), 0);
	if (is_multiplexed(builder->call)) {
		emit_gather_arguments(builder);
		return;
	}
	for (int i = 0; (builder->call->may_reread || pair_needs_entry(&builder->call->filters)) &&
			i < SYSCALL_ARGUMENTS;
	     i++) {
		emit_argument(gen, R1, i);
		asm_store(code, 8, R0, STATE(arguments[i]), R1);
	}
}

/* At an entry FRAME_DURATION is free, so it holds the bits to add to the record's `unread_bits`. */
#define FRAME_UNREAD_BITS FRAME_DURATION

/*
 * Sends a staged entry. If the entry has unread fields or is undecided, the state keeps the
 * record's id, so that the exit can send the late fields.
 */
static void emit_send_entry(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	label whole = asm_label(code);
	emit_contexts(gen);
	asm_load(code, 4, R1, RECORD, offsetof(struct kernel_record, unread_bits));
	frame_load(code, R2, FRAME_UNREAD_BITS);
	asm_op(code, BPF_OR, R1, R2);
	frame_store(code, FRAME_UNREAD_BITS, R1);
	asm_if(code, R1, BPF_JEQ, 0, whole);
	asm_op(code, BPF_OR, R1, RECORD_HAS_LATE_FIELDS);
	asm_store(code, 4, RECORD, offsetof(struct kernel_record, unread_bits), R1);
	asm_place(code, whole);
	emit_send_staged(gen, gen->done);

	frame_load(code, R1, FRAME_UNREAD_BITS);
	asm_if(code, R1, BPF_JEQ, 0, gen->done);
	frame_load(code, R1, FRAME_STATE);
	asm_store(code, 8, R1, STATE(record_id), R0);
	emit_change_state_flags(code, BPF_OR, STATE_ENTRY_PENDING);
}

static void emit_send_block(struct syscall_builder *builder)
{
	emit_contexts(&builder->gen);
	emit_send_staged(&builder->gen, builder->gen.done);
}

/* An entry whose filter or key needs what is not yet in memory is counted at its exit. */
static void emit_count_or_defer(struct syscall_builder *builder, const struct kernel_event *entry)
{
	struct assembly *code = &builder->gen.code;
	label deferred = asm_label(code);
	frame_load(code, R1, FRAME_UNREAD_BITS);
	asm_if(code, R1, BPF_JNE, 0, deferred);
	emit_count(&builder->gen, entry, deferred);
	asm_goto(code, builder->gen.done);
	asm_place(code, deferred);
	emit_change_state_flags(code, BPF_OR, STATE_ENTRY_PENDING);
}

/*
 * Writing a record in place takes a copy of the ring's code for each shape of record. The kernel
 * would be slow to verify so many, so the rare shapes are staged and share one copy.
 */
static bool is_staged_by_choice(const struct syscall_builder *builder)
{
	return builder->call->site->flags & SYSCALL_IS_REARRANGED && !builder->gen.config->counts;
}

static void emit_write_entry(struct syscall_builder *builder)
{
	const struct kernel_event *entry = phase_of(builder, PHASE_ENTRY);
	if (!builder->call->may_reread && is_staged_by_choice(builder)) {
		use_arguments(builder);
		emit_claim_scratch(&builder->gen);
		emit_stage_record(&builder->gen, entry, true);
		asm_goto(&builder->gen.code, builder->send);
		return;
	}
	if (!builder->call->may_reread) {
		use_arguments(builder);
		emit_record(&builder->gen, entry);
		return;
	}
	// In the state, a 32-bit task's arguments are like any other's.
	use_saved_arguments(builder);
	if (builder->gen.config->counts) {
		emit_count_or_defer(builder, entry);
		return;
	}
	emit_stage_record(&builder->gen, entry, true);
	asm_goto(&builder->gen.code, builder->send_entry);
}

/* Records the event of `phase`, which is the exit or the complete event. */
static void emit_write_at_exit(struct syscall_builder *builder, enum phase phase)
{
	struct generator *gen = &builder->gen;
	emit_advance_type(&gen->code, phase);
	bool is_staged = phase == PHASE_COMPLETE && is_staged_by_choice(builder);
	if (gen->config->counts || (!is_staged && record_is_fixed(gen, phase_of(builder, phase)))) {
		emit_record(gen, phase_of(builder, phase));
		return;
	}
	emit_claim_scratch(gen);
	emit_stage_record(gen, phase_of(builder, phase), true);
	asm_goto(&gen->code, builder->send);
}

static void emit_write_exit(struct syscall_builder *builder)
{
	use_arguments(builder);
	emit_write_at_exit(builder, PHASE_EXIT);
}

static void emit_write_pair(struct syscall_builder *builder)
{
	use_saved_arguments(builder);
	emit_write_at_exit(builder, PHASE_COMPLETE);
}

/* Sets the state's `flag` if FRAME_UNREAD is set. */
static void emit_note_unread(struct assembly *code, int flag)
{
	label after = asm_label(code);
	emit_unless_unread(code, after);
	emit_change_state_flags(code, BPF_OR, flag);
	asm_place(code, after);
}

/*
 * Saves what the exit will need, filters the entry, and goes on to `write` if the entry passes or
 * is undecided.
 */
static void emit_entry_block(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct traced_call *call = builder->call;
	use_register_arguments(builder);
	if (call->has_state)
		emit_begin_state(builder);
	if (call->saves_fields)
		emit_save_fields(gen, phase_of(builder, PHASE_ENTRY), builder->overflow_fd);
	emit_decide_exit(builder);
	if (call->may_reread && program_is_conditional(&call->filters.exit_at_entry)) {
		emit_note_unread(code, STATE_EXIT_UNSURE);
		frame_store(code, FRAME_UNREAD, 0);
	}
	if (call->site->source_data) {
		// If the buffer's size is not paged in, the length at the exit has to be trusted.
		label unread = asm_label(code), known = asm_label(code);
		emit_fetch(gen, call->site->source_data, unread);
		asm_goto(code, known);
		asm_place(code, unread);
		asm_move(code, R0, INT32_MAX);
		asm_place(code, known);
		frame_load(code, R1, FRAME_STATE);
		asm_store(code, 8, R1, STATE(address_capacity), R0);
	}
	if (pair_needs_entry(&call->filters)) {
		asm_call(code, BPF_FUNC_ktime_get_ns);
		frame_load(code, R1, FRAME_STATE);
		asm_store(code, 8, R1, STATE(time), R0);
	}
	if (!call->filters.entry.length)
		return;

	label rejected = asm_label(code);
	if (call->may_reread) {
		frame_store(code, FRAME_UNREAD_BITS, 0);
		emit_claim_scratch(gen);
	}
	label accepted = asm_label(code);
	emit_filter(gen, phase_of(builder, PHASE_ENTRY), &call->filters.entry, rejected);
	asm_goto(code, accepted);
	asm_place(code, rejected);
	if (!call->may_reread)
		asm_goto(code, gen->done);
	emit_unless_unread(code, gen->done);
	frame_store(code, FRAME_UNREAD_BITS, RECORD_IS_UNDECIDED);
	asm_place(code, accepted);
	if (call->may_reread && program_is_conditional(&call->filters.entry))
		emit_note_unread(code, STATE_ENTRY_UNSURE);
	asm_goto(code, builder->write);
}

void emit_reread_entry(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct pair_filters *filters = &builder->call->filters;
	label exit_decided = asm_label(code), wanted = asm_label(code), rejected = asm_label(code);
	label unwritten = asm_label(code), after = asm_label(code);
	if (program_is_conditional(&filters->exit_at_entry)) {
		emit_unless_state_flag(code, STATE_EXIT_UNSURE, exit_decided);
		emit_change_state_flags(code, BPF_AND, ~STATE_RECORDS_EXIT);
		emit_decide_exit(builder);
	}
	asm_place(code, exit_decided);
	emit_unless_state_flag(code, STATE_ENTRY_PENDING, unwritten);

	if (program_is_conditional(&filters->entry)) {
		emit_unless_state_flag(code, STATE_ENTRY_UNSURE, wanted);
		emit_filter(gen, phase_of(builder, PHASE_ENTRY), &filters->entry, rejected);
	}
	asm_place(code, wanted);
	if (gen->config->counts) {
		emit_count(gen, phase_of(builder, PHASE_ENTRY), 0);
	} else {
		emit_claim_scratch(gen);
		emit_stage_record(gen, phase_of(builder, PHASE_ENTRY), false);
		asm_load(code, 8, R0, BASE, STATE(record_id));
		emit_late_fields(gen, true);
	}
	asm_goto(code, after);

	asm_place(code, rejected);
	if (!gen->config->counts) {
		asm_load(code, 8, R0, BASE, STATE(record_id));
		emit_late_fields(gen, false);
	}
	asm_place(code, unwritten);
	emit_count_if_unread(gen);
	asm_place(code, after);
}

static void emit_duration(struct assembly *code)
{
	asm_call(code, BPF_FUNC_ktime_get_ns);
	asm_load(code, 8, R1, BASE, STATE(time));
	asm_op(code, BPF_SUB, R0, R1);
	frame_store(code, FRAME_DURATION, R0);
}

/* Filters the complete event, and goes on to `write_pair` if it passes. */
static void emit_pair(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	label rejected = asm_label(code);
	emit_duration(code);
	frame_store(code, FRAME_UNREAD, 0);
	emit_filter(gen, phase_of(builder, PHASE_COMPLETE), &builder->call->filters.exit_at_exit,
		    rejected);
	asm_goto(code, builder->write_pair);
	asm_place(code, rejected);
	emit_count_if_unread(gen);
}

/*
 * Takes the entry's state, reads the entry again if necessary, and decides whether to record the
 * exit, the complete event or nothing.
 */
static void emit_exit_block(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct traced_call *call = builder->call;
	label not_chosen = asm_label(code), no_entry = asm_label(code);
	emit_find_state(builder, 0);
	asm_if(code, R0, BPF_JEQ, 0, no_entry);
	asm_load(code, 8, R1, R0, STATE(row));
	asm_store(code, 8, R0, STATE(row), 0);
	frame_load(code, R2, FRAME_INDEX);
	asm_op(code, BPF_SUB, R1, R2);
	asm_if(code, R1, BPF_JNE, 1, no_entry);
	frame_store(code, FRAME_STATE, R0);
	asm_load(code, 8, R1, R0, STATE(address_capacity));
	frame_store(code, FRAME_ADDRESS_CAPACITY, R1);
	use_saved_arguments(builder);
	if (is_multiplexed(call)) {
		label are_read = asm_label(code);
		asm_load(code, 8, R1, BASE, STATE(arguments_are_unread));
		asm_if(code, R1, BPF_JEQ, 0, are_read);
		emit_gather_arguments(builder);
		asm_place(code, are_read);
	}
	if (call->may_reread)
		emit_reread_entry(builder);
	if (!program_accepts_all(&call->filters.exit_at_entry))
		emit_unless_state_flag(code, STATE_RECORDS_EXIT, not_chosen);
	if (call->filters.counts_complete)
		emit_duration(code);
	asm_goto(code, call->filters.counts_complete ? builder->write_pair : builder->write);
	asm_place(code, not_chosen);
	if (call->filters.exit_at_exit.length)
		emit_pair(builder);
	asm_goto(code, gen->done);

	// A call that began before tracing did, or a new task's first call, is filtered by its exit
	// alone.
	asm_place(code, no_entry);
	frame_store(code, FRAME_ADDRESS_CAPACITY, INT32_MAX);
	if (call->exit_without_entry.length) {
		if (is_multiplexed(call)) {
			emit_create_state(builder);
			emit_gather_arguments(builder);
		} else if (program_is_conditional(&call->exit_without_entry)) {
			use_register_arguments(builder);
		}
		emit_filter(gen, phase_of(builder, PHASE_EXIT), &call->exit_without_entry,
			    gen->done);
		asm_goto(code, builder->write);
	}
}

void add_shared_blocks(struct syscall_builder *builder)
{
	builder->send = add_block(builder, emit_send_block);
	if (!builder->gen.is_at_exit)
		builder->send_entry = add_block(builder, emit_send_entry);
}

/*
 * Without a filter, the entries that may get late fields all begin alike and differ only in what
 * they write. They share that beginning, which leaves the kernel far less code to verify.
 */
static bool shares_beginning(const struct syscall_builder *builder)
{
	const struct traced_call *call = builder->call;
	bool is_filtered = !program_accepts_all(&call->filters.entry) ||
			   program_is_conditional(&call->filters.exit_at_entry);
	bool has_own_beginning = is_filtered || call->saves_fields || is_multiplexed(call);
	return !builder->gen.is_at_exit && call->may_reread && !has_own_beginning &&
	       builder->writers.start_count < UINT8_MAX;
}

uint16_t add_call_blocks(struct syscall_builder *builder, uint8_t *ret_writer)
{
	const struct traced_call *call = builder->call;
	bool at_exit = builder->gen.is_at_exit;
	const struct filter_program *filter = at_exit ? &call->exit_without_entry :
							&call->filters.entry;
	if (!filter->length && !call->has_state)
		return BLOCK_NONE;
	label start = builder->write =
		!filter->length ? builder->gen.done :
				  add_block(builder, at_exit ? emit_write_exit : emit_write_entry);
	if (shares_beginning(builder)) {
		*ret_writer = block_number(&builder->writers, builder->write);
		builder->write = builder->choose_writer;
	}
	if (at_exit && pair_needs_entry(&call->filters))
		builder->write_pair = add_block(builder, emit_write_pair);
	if (call->has_state || program_is_conditional(filter))
		start = add_block(builder, at_exit ? emit_exit_block : emit_entry_block);

	return block_number(&builder->blocks, start);
}
