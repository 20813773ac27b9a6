/*
 * The blocks of code that handle one system call, at its entry or at its exit. Calls whose blocks
 * come out the same share them.
 *
 * A string that is not yet in memory at the entry is by the exit, when the kernel has read it. So
 * such an entry is written as pending, and is read and filtered again at the exit, to amend it.
 */
#include "kernel/sources/syscall/call_blocks.h"

#include "bpf/count.h"
#include "bpf/write_record.h"
#include "kernel/attach/registers.h"
#include "kernel/sources/syscall/compat32.h"
#include "kernel/sources/syscall/saved_fields.h"

static label add_block(struct builder *builder, void (*emit)(struct builder *builder))
{
	struct asm_mark begun = block_begin(&builder->gen.code);
	emit(builder);
	asm_goto(&builder->gen.code, builder->gen.done);
	return block_end(&builder->blocks, &builder->gen.code, begun);
}

static const struct kernel_event *phase_of(const struct builder *builder, enum phase phase)
{
	return &builder->call->site->events[phase];
}

static void use_registers(struct builder *builder)
{
	builder->gen.arguments_unread_at = 0;
	bool is_compat = builder->call->site->flags & SYSCALL_IS_COMPAT;
	memcpy(builder->gen.arguments, syscall_registers[is_compat], sizeof(*syscall_registers));
	builder->gen.argument_size = is_compat ? 4 : 8;
	frame_load(&builder->gen.code, BASE, FRAME_CONTEXT);
}

void use_state(struct builder *builder)
{
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		builder->gen.arguments[i] = (int16_t)STATE(arguments[i]);
	builder->gen.argument_size = 8;
	builder->gen.arguments_unread_at =
		is_multiplexed(builder->call) ? STATE(arguments_are_unread) : 0;
	frame_load(&builder->gen.code, BASE, FRAME_STATE);
}

/* For code that any call may reach, of which only a multiplexed one is sure to have a state. */
static void use_arguments(struct builder *builder)
{
	if (is_multiplexed(builder->call))
		use_state(builder);
	else
		use_registers(builder);
}

static void emit_gather_arguments(struct builder *builder)
{
	use_registers(builder);
	emit_multiplexed_arguments(&builder->gen, builder->call->site->number);
	use_state(builder);
}

void emit_find_state(struct builder *builder, int flags)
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

static void emit_decide_follower(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	if (!program_is_conditional(&builder->call->filters.follower))
		return;
	label after = asm_label(&gen->code);
	emit_filter(gen, phase_of(builder, PHASE_ENTRY), &builder->call->filters.follower, after);
	emit_change_flags(&gen->code, BPF_OR, STATE_FOLLOWS);
	asm_place(&gen->code, after);
}

/* Sets FRAME_STATE and R0. */
static void emit_create_state(struct builder *builder)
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

static void emit_begin_state(struct builder *builder)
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
	for (int i = 0; (builder->call->may_retry || pair_keeps_entry(&builder->call->filters)) &&
			i < SYSCALL_ARGUMENTS;
	     i++) {
		emit_argument(gen, R1, i);
		asm_store(code, 8, R0, STATE(arguments[i]), R1);
	}
}

/* At an entry FRAME_DURATION has no other use, so it carries the marks that the record gets. */
#define FRAME_MARKS FRAME_DURATION

static void emit_send_entry(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	label whole = asm_label(code);
	emit_contexts(gen);
	asm_load(code, 4, R1, RECORD, offsetof(struct kernel_record, marks));
	frame_load(code, R2, FRAME_MARKS);
	asm_op(code, BPF_OR, R1, R2);
	frame_store(code, FRAME_MARKS, R1);
	asm_if(code, R1, BPF_JEQ, 0, whole);
	asm_op(code, BPF_OR, R1, MARK_PENDING);
	asm_store(code, 4, RECORD, offsetof(struct kernel_record, marks), R1);
	asm_place(code, whole);
	emit_send(gen, gen->done);

	frame_load(code, R1, FRAME_MARKS);
	asm_if(code, R1, BPF_JEQ, 0, gen->done);
	frame_load(code, R1, FRAME_STATE);
	asm_store(code, 8, R1, STATE(ticket), R0);
	emit_change_flags(code, BPF_OR, STATE_PENDING);
}

static void emit_send_staged(struct builder *builder)
{
	emit_contexts(&builder->gen);
	emit_send(&builder->gen, builder->gen.done);
}

/* An entry whose filter or key needs what is not yet in memory is counted at its exit. */
static void emit_count_or_defer(struct builder *builder, const struct kernel_event *entry)
{
	struct assembly *code = &builder->gen.code;
	label deferred = asm_label(code);
	frame_load(code, R1, FRAME_MARKS);
	asm_if(code, R1, BPF_JNE, 0, deferred);
	emit_count(&builder->gen, entry, deferred);
	asm_goto(code, builder->gen.done);
	asm_place(code, deferred);
	emit_change_flags(code, BPF_OR, STATE_PENDING);
}

/*
 * Writing a record in place takes a copy of the ring's code for each shape of record. The kernel
 * would be slow to verify so many, so the rare shapes are staged and share one copy.
 */
static bool is_staged_by_choice(const struct builder *builder)
{
	return builder->call->site->flags & SYSCALL_IS_REARRANGED &&
	       !builder->gen.environment->counts;
}

static void emit_write_entry(struct builder *builder)
{
	const struct kernel_event *entry = phase_of(builder, PHASE_ENTRY);
	if (!builder->call->may_retry && is_staged_by_choice(builder)) {
		use_arguments(builder);
		emit_scratch(&builder->gen);
		emit_stage(&builder->gen, entry, true);
		asm_goto(&builder->gen.code, builder->send);
		return;
	}
	if (!builder->call->may_retry) {
		use_arguments(builder);
		emit_record(&builder->gen, entry);
		return;
	}
	// In the state, a 32-bit task's arguments are like any other's.
	use_state(builder);
	if (builder->gen.environment->counts) {
		emit_count_or_defer(builder, entry);
		return;
	}
	emit_stage(&builder->gen, entry, true);
	asm_goto(&builder->gen.code, builder->send_amendable);
}

static void emit_write_ending(struct builder *builder, enum phase phase)
{
	struct generator *gen = &builder->gen;
	emit_advance_type(&gen->code, phase);
	bool is_staged = phase == PHASE_COMPLETE && is_staged_by_choice(builder);
	if (gen->environment->counts ||
	    (!is_staged && record_is_fixed(gen, phase_of(builder, phase)))) {
		emit_record(gen, phase_of(builder, phase));
		return;
	}
	emit_scratch(gen);
	emit_stage(gen, phase_of(builder, phase), true);
	asm_goto(&gen->code, builder->send);
}

static void emit_write_exit(struct builder *builder)
{
	use_arguments(builder);
	emit_write_ending(builder, PHASE_EXIT);
}

static void emit_write_pair(struct builder *builder)
{
	use_state(builder);
	emit_write_ending(builder, PHASE_COMPLETE);
}

static void emit_note_unread(struct assembly *code, int flag)
{
	label after = asm_label(code);
	emit_unless_unread(code, after);
	emit_change_flags(code, BPF_OR, flag);
	asm_place(code, after);
}

static void emit_entry_block(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct call *call = builder->call;
	use_registers(builder);
	if (call->has_state)
		emit_begin_state(builder);
	if (call->keeps_fields)
		emit_keep_fields(gen, phase_of(builder, PHASE_ENTRY), builder->overflow_fd);
	emit_decide_follower(builder);
	if (call->may_retry && program_is_conditional(&call->filters.follower)) {
		emit_note_unread(code, STATE_FOLLOWER_UNSURE);
		frame_store(code, FRAME_UNREAD, 0);
	}
	if (call->site->detail) {
		// If it is not yet in memory, the exit's length has to be trusted.
		label unread = asm_label(code), known = asm_label(code);
		emit_fetch(gen, call->site->detail, unread);
		asm_goto(code, known);
		asm_place(code, unread);
		asm_move(code, R0, INT32_MAX);
		asm_place(code, known);
		frame_load(code, R1, FRAME_STATE);
		asm_store(code, 8, R1, STATE(room), R0);
	}
	if (pair_keeps_entry(&call->filters)) {
		asm_call(code, BPF_FUNC_ktime_get_ns);
		frame_load(code, R1, FRAME_STATE);
		asm_store(code, 8, R1, STATE(time), R0);
	}
	if (!call->filters.entry.length)
		return;

	label rejected = asm_label(code);
	if (call->may_retry) {
		frame_store(code, FRAME_MARKS, 0);
		emit_scratch(gen);
	}
	label accepted = asm_label(code);
	emit_filter(gen, phase_of(builder, PHASE_ENTRY), &call->filters.entry, rejected);
	asm_goto(code, accepted);
	asm_place(code, rejected);
	if (!call->may_retry)
		asm_goto(code, gen->done);
	emit_unless_unread(code, gen->done);
	frame_store(code, FRAME_MARKS, MARK_UNDECIDED);
	asm_place(code, accepted);
	if (call->may_retry && program_is_conditional(&call->filters.entry))
		emit_note_unread(code, STATE_ENTRY_UNSURE);
	asm_goto(code, builder->write);
}

void emit_retry(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct pair_filters *filters = &builder->call->filters;
	label followed = asm_label(code), wanted = asm_label(code), rejected = asm_label(code);
	label unwritten = asm_label(code), after = asm_label(code);
	if (program_is_conditional(&filters->follower)) {
		emit_unless_flag(code, STATE_FOLLOWER_UNSURE, followed);
		emit_change_flags(code, BPF_AND, ~STATE_FOLLOWS);
		emit_decide_follower(builder);
	}
	asm_place(code, followed);
	emit_unless_flag(code, STATE_PENDING, unwritten);

	if (program_is_conditional(&filters->entry)) {
		emit_unless_flag(code, STATE_ENTRY_UNSURE, wanted);
		emit_filter(gen, phase_of(builder, PHASE_ENTRY), &filters->entry, rejected);
	}
	asm_place(code, wanted);
	if (gen->environment->counts) {
		emit_count(gen, phase_of(builder, PHASE_ENTRY), 0);
	} else {
		emit_scratch(gen);
		emit_stage(gen, phase_of(builder, PHASE_ENTRY), false);
		asm_load(code, 8, R0, BASE, STATE(ticket));
		emit_late_fields(gen, true);
	}
	asm_goto(code, after);

	asm_place(code, rejected);
	if (!gen->environment->counts) {
		asm_load(code, 8, R0, BASE, STATE(ticket));
		emit_late_fields(gen, false);
	}
	asm_place(code, unwritten);
	emit_count_unread(gen);
	asm_place(code, after);
}

static void emit_duration(struct assembly *code)
{
	asm_call(code, BPF_FUNC_ktime_get_ns);
	asm_load(code, 8, R1, BASE, STATE(time));
	asm_op(code, BPF_SUB, R0, R1);
	frame_store(code, FRAME_DURATION, R0);
}

static void emit_pair(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	label rejected = asm_label(code);
	emit_duration(code);
	frame_store(code, FRAME_UNREAD, 0);
	emit_filter(gen, phase_of(builder, PHASE_COMPLETE), &builder->call->filters.pair, rejected);
	asm_goto(code, builder->write_pair);
	asm_place(code, rejected);
	emit_count_unread(gen);
}

static void emit_exit_block(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct call *call = builder->call;
	label unfollowed = asm_label(code), no_entry = asm_label(code);
	emit_find_state(builder, 0);
	asm_if(code, R0, BPF_JEQ, 0, no_entry);
	asm_load(code, 8, R1, R0, STATE(row));
	asm_store(code, 8, R0, STATE(row), 0);
	frame_load(code, R2, FRAME_INDEX);
	asm_op(code, BPF_SUB, R1, R2);
	asm_if(code, R1, BPF_JNE, 1, no_entry);
	frame_store(code, FRAME_STATE, R0);
	asm_load(code, 8, R1, R0, STATE(room));
	frame_store(code, FRAME_ROOM, R1);
	use_state(builder);
	if (is_multiplexed(call)) {
		label are_read = asm_label(code);
		asm_load(code, 8, R1, BASE, STATE(arguments_are_unread));
		asm_if(code, R1, BPF_JEQ, 0, are_read);
		emit_gather_arguments(builder);
		asm_place(code, are_read);
	}
	if (call->may_retry)
		emit_retry(builder);
	if (!program_accepts_all(&call->filters.follower))
		emit_unless_flag(code, STATE_FOLLOWS, unfollowed);
	if (call->filters.counts_whole)
		emit_duration(code);
	asm_goto(code, call->filters.counts_whole ? builder->write_pair : builder->write);
	asm_place(code, unfollowed);
	if (call->filters.pair.length)
		emit_pair(builder);
	asm_goto(code, gen->done);

	// A call that began before tracing did, or a new task's first, is judged by its exit alone.
	asm_place(code, no_entry);
	frame_store(code, FRAME_ROOM, INT32_MAX);
	if (call->orphan.length) {
		if (is_multiplexed(call)) {
			emit_create_state(builder);
			emit_gather_arguments(builder);
		} else if (program_is_conditional(&call->orphan)) {
			use_registers(builder);
		}
		emit_filter(gen, phase_of(builder, PHASE_EXIT), &call->orphan, gen->done);
		asm_goto(code, builder->write);
	}
}

void add_shared_blocks(struct builder *builder)
{
	builder->send = add_block(builder, emit_send_staged);
	if (!builder->gen.is_at_exit)
		builder->send_amendable = add_block(builder, emit_send_entry);
}

/*
 * Without a filter, the entries that may be amended all begin alike and differ only in what they
 * write. They share that beginning, which leaves the kernel far less code to verify.
 */
static bool shares_beginning(const struct builder *builder)
{
	const struct call *call = builder->call;
	bool is_filtered = !program_accepts_all(&call->filters.entry) ||
			   program_is_conditional(&call->filters.follower);
	bool has_own_beginning = is_filtered || call->keeps_fields || is_multiplexed(call);
	return !builder->gen.is_at_exit && call->may_retry && !has_own_beginning &&
	       builder->writers.start_count < UINT8_MAX;
}

uint16_t add_call_blocks(struct builder *builder, uint8_t *ret_writer)
{
	const struct call *call = builder->call;
	bool at_exit = builder->gen.is_at_exit;
	const struct program *filter = at_exit ? &call->orphan : &call->filters.entry;
	if (!filter->length && !call->has_state)
		return BLOCK_NONE;
	label start = builder->write =
		!filter->length ? builder->gen.done :
				  add_block(builder, at_exit ? emit_write_exit : emit_write_entry);
	if (shares_beginning(builder)) {
		*ret_writer = block_number(&builder->writers, builder->write);
		builder->write = builder->choose_writer;
	}
	if (at_exit && pair_keeps_entry(&call->filters))
		builder->write_pair = add_block(builder, emit_write_pair);
	if (call->has_state || program_is_conditional(filter))
		start = add_block(builder, at_exit ? emit_exit_block : emit_entry_block);

	return block_number(&builder->blocks, start);
}
