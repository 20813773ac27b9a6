/*
 * The two programs for system calls, at the entry and at the exit. Each looks the number up in a
 * table, which gives the event's type and a block of code.
 *
 * A string that is not yet in memory at the entry is by the exit, when the kernel has read it. So
 * such an entry is written as pending, and is read and filtered again at the exit, to amend it.
 */
#include <stdlib.h>

#include "base/memory.h"
#include "bpf/blocks.h"
#include "bpf/count.h"
#include "bpf/filter.h"
#include "bpf/loader.h"
#include "bpf/record.h"
#include "kernel/registers.h"
#include "kernel/syscalls.h"

/* What a thread keeps from the entry to the exit, of a call that needs it. */
struct call_state {
	uint64_t row; /* in the table, plus 1; or 0 between calls */
	uint64_t flags;
	uint64_t time;
	uint64_t ticket;
	uint64_t room;
	uint64_t arguments[SYSCALL_ARGUMENTS];
};

/* A filter is unsure if it met a field that it could not read. */
enum { STATE_FOLLOWS = 1, STATE_PENDING = 2, STATE_FOLLOWER_UNSURE = 4, STATE_ENTRY_UNSURE = 8 };

enum { ROWS = 2 * SYSCALL_NUMBERS, BLOCK_NONE = 0 };

struct dispatch_row {
	uint16_t block;
	uint16_t type; /* of the entry; the other halves follow */
};

/* A call, with the rules' filters for it. */
struct call {
	const struct point *point;
	uint16_t type;
	struct pair_filters filters;
	struct program orphan; /* for an exit whose entry was not seen */
	bool may_retry;
	bool has_state;
};

struct builder {
	struct generator gen;
	struct hooks *hooks;
	int storage_fd;
	const struct call *call;
	struct blocks blocks;
	/* The blocks that the one being emitted may go on to. */
	label send, write, write_pair;
};

static label add_block(struct builder *builder, void (*emit)(struct builder *builder))
{
	struct asm_mark begun = block_begin(&builder->gen.code);
	emit(builder);
	asm_goto(&builder->gen.code, builder->gen.done);
	return block_end(&builder->blocks, &builder->gen.code, begun);
}

#define STATE(member) offsetof(struct call_state, member)

static const struct kernel_event *half_of(const struct builder *builder, enum half half)
{
	return &builder->call->point->events[half];
}

static uint32_t row_of(const struct point *point)
{
	return point->number + (point->flags & SYSCALL_IS_COMPAT ? SYSCALL_NUMBERS : 0);
}

static void use_registers(struct builder *builder)
{
	bool is_compat = builder->call->point->flags & SYSCALL_IS_COMPAT;
	memcpy(builder->gen.arguments, syscall_registers[is_compat], sizeof(*syscall_registers));
	builder->gen.argument_size = is_compat ? 4 : 8;
	frame_load(&builder->gen.code, BASE, FRAME_CONTEXT);
}

static void use_state(struct builder *builder)
{
	for (int i = 0; i < SYSCALL_ARGUMENTS; i++)
		builder->gen.arguments[i] = (int16_t)STATE(arguments[i]);
	builder->gen.argument_size = 8;
	frame_load(&builder->gen.code, BASE, FRAME_STATE);
}

/* Into R0. */
static void emit_find_state(struct builder *builder, int flags)
{
	struct assembly *code = &builder->gen.code;
	asm_map(code, R1, builder->storage_fd);
	asm_move(code, R2, TASK);
	asm_move(code, R3, 0);
	asm_move(code, R4, flags);
	asm_call(code, BPF_FUNC_task_storage_get);
}

static void emit_change_flags(struct assembly *code, int op, int flags)
{
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 8, R2, R1, STATE(flags));
	asm_op(code, op, R2, flags);
	asm_store(code, 8, R1, STATE(flags), R2);
}

static void emit_unless_flag(struct assembly *code, int flag, label target)
{
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 8, R1, R1, STATE(flags));
	asm_op(code, BPF_AND, R1, flag);
	asm_if(code, R1, BPF_JEQ, 0, target);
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
	emit_filter(gen, half_of(builder, HALF_ENTRY), &builder->call->filters.follower, after);
	emit_change_flags(&gen->code, BPF_OR, STATE_FOLLOWS);
	asm_place(&gen->code, after);
}

static void emit_begin_state(struct builder *builder)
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
	frame_load(code, R1, FRAME_INDEX);
	asm_op(code, BPF_ADD, R1, 1);
	asm_store(code, 8, R0, STATE(row), R1);
	asm_store(code, 8, R0, STATE(flags), 0);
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

static void emit_send_exit(struct builder *builder)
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

static void emit_write_entry(struct builder *builder)
{
	const struct kernel_event *entry = half_of(builder, HALF_ENTRY);
	if (!builder->call->may_retry) {
		use_registers(builder);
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
	asm_goto(&builder->gen.code, builder->send);
}

static void emit_write_ending(struct builder *builder, enum half half)
{
	struct generator *gen = &builder->gen;
	emit_advance_type(&gen->code, half);
	if (gen->environment->counts || record_is_fixed(gen, half_of(builder, half))) {
		emit_record(gen, half_of(builder, half));
		return;
	}
	emit_scratch(gen);
	emit_stage(gen, half_of(builder, half), true);
	asm_goto(&gen->code, builder->send);
}

static void emit_write_exit(struct builder *builder)
{
	use_registers(builder);
	emit_write_ending(builder, HALF_EXIT);
}

static void emit_write_pair(struct builder *builder)
{
	use_state(builder);
	emit_write_ending(builder, HALF_PAIR);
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
	emit_decide_follower(builder);
	if (call->may_retry && program_is_conditional(&call->filters.follower)) {
		emit_note_unread(code, STATE_FOLLOWER_UNSURE);
		frame_store(code, FRAME_UNREAD, 0);
	}
	if (call->point->detail) {
		// If it is not yet in memory, the exit's length has to be trusted.
		label unread = asm_label(code), known = asm_label(code);
		emit_fetch(gen, call->point->detail, unread);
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
	emit_filter(gen, half_of(builder, HALF_ENTRY), &call->filters.entry, rejected);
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

static void emit_retry(struct builder *builder)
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
		emit_filter(gen, half_of(builder, HALF_ENTRY), &filters->entry, rejected);
	}
	asm_place(code, wanted);
	if (gen->environment->counts) {
		emit_count(gen, half_of(builder, HALF_ENTRY), 0);
	} else {
		emit_scratch(gen);
		emit_stage(gen, half_of(builder, HALF_ENTRY), false);
		asm_load(code, 8, R0, BASE, STATE(ticket));
		emit_amend(gen, true);
	}
	asm_goto(code, after);

	asm_place(code, rejected);
	if (!gen->environment->counts) {
		asm_load(code, 8, R0, BASE, STATE(ticket));
		emit_amend(gen, false);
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
	emit_filter(gen, half_of(builder, HALF_PAIR), &builder->call->filters.pair, rejected);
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
		if (program_is_conditional(&call->orphan))
			use_registers(builder);
		emit_filter(gen, half_of(builder, HALF_EXIT), &call->orphan, gen->done);
		asm_goto(code, builder->write);
	}
}

/* From the number in R0, sets FRAME_NUMBER, and gives the row in R0. */
static void emit_row(struct builder *builder)
{
	struct assembly *code = &builder->gen.code;
	label known = asm_label(code), native = asm_label(code);
	int32_t member = types_offset(&builder->hooks->kernel->types, COMPAT_MEMBER);
	asm_extend(code, R0, 4, false);
	frame_store(code, FRAME_NUMBER, R0);
	asm_if(code, R0, BPF_JLT, SYSCALL_NUMBERS, known);
	asm_move(code, R0, SYSCALL_UNKNOWN);
	asm_place(code, known);
	asm_load(code, COMPAT_MEMBER_SIZE, R1, TASK, member);
	asm_op(code, BPF_AND, R1, COMPAT_FLAG);
	asm_if(code, R1, BPF_JEQ, 0, native);
	asm_op(code, BPF_ADD, R0, SYSCALL_NUMBERS);
	asm_place(code, native);
}

/* Where the row in R0 may not be that of the call which is ending, takes the entry's. */
static void emit_recall_row(struct builder *builder, const struct call *calls, size_t count)
{
	struct assembly *code = &builder->gen.code;
	label doubtful = asm_label(code), as_it_was = asm_label(code), after = asm_label(code);
	for (size_t i = 0; i < count; i++)
		if (calls[i].point->flags & SYSCALL_IS_EXECVE ||
		    calls[i].point->number == SYSCALL_UNKNOWN)
			asm_if(code, R0, BPF_JEQ, row_of(calls[i].point), doubtful);
	asm_goto(code, after);

	asm_place(code, doubtful);
	frame_store(code, FRAME_INDEX, R0);
	emit_find_state(builder, 0);
	asm_if(code, R0, BPF_JEQ, 0, as_it_was);
	asm_load(code, 8, R0, R0, STATE(row));
	asm_op(code, BPF_SUB, R0, 1);
	asm_if(code, R0, BPF_JLT, ROWS, after);
	asm_place(code, as_it_was);
	frame_load(code, R0, FRAME_INDEX);
	asm_place(code, after);
}

/* Gives the number of the call's first block. */
static uint16_t add_call(struct builder *builder)
{
	const struct call *call = builder->call;
	bool at_exit = builder->gen.is_at_exit;
	const struct program *filter = at_exit ? &call->orphan : &call->filters.entry;
	if (!filter->length && !call->has_state)
		return BLOCK_NONE;
	label start = builder->write =
		!filter->length ? builder->gen.done :
				  add_block(builder, at_exit ? emit_write_exit : emit_write_entry);
	if (at_exit && pair_keeps_entry(&call->filters))
		builder->write_pair = add_block(builder, emit_write_pair);
	if (call->has_state || program_is_conditional(filter))
		start = add_block(builder, at_exit ? emit_exit_block : emit_entry_block);

	return block_number(&builder->blocks, start);
}

/*
 * During a call, tracing may pause, or its task leave a CPU or a cgroup. A later exit must not take
 * its state.
 */
static void emit_scope(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	if (!gen->is_at_exit) {
		scope_emit_entry(&builder->hooks->scope, gen);
		return;
	}
	label done = gen->done, outside = asm_label(&gen->code), inside = asm_label(&gen->code);
	gen->done = builder->hooks->is_leavable ? outside : done;
	scope_emit_own_test(&builder->hooks->scope, gen);
	gen->done = outside;
	emit_enter_cpu(gen);
	gen->done = done;
	asm_goto(&gen->code, inside);
	asm_place(&gen->code, outside);
	emit_find_state(builder, 0);
	asm_if(&gen->code, R0, BPF_JEQ, 0, done);
	asm_store(&gen->code, 8, R0, STATE(row), 0);
	asm_goto(&gen->code, done);
	asm_place(&gen->code, inside);
}

static void emit_program(struct builder *builder, const struct call *calls, size_t count)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	label dispatch = asm_label(code);
	emit_scope(builder);
	emit_argument(gen, R1, 0);
	emit_argument(gen, R0, 1);
	frame_store(code, FRAME_CONTEXT, R1);
	if (gen->is_at_exit) {
		frame_store(code, FRAME_RETURN, R0);
		asm_load(code, REGISTER_SYSCALL_SIZE, R0, R1, REGISTER_SYSCALL);
	}
	emit_row(builder);
	if (gen->is_at_exit)
		emit_recall_row(builder, calls, count);
	asm_goto(code, dispatch);

	struct dispatch_row table[ROWS] = { 0 };
	bool is_named[ROWS] = { false };

	builder->send = add_block(builder, gen->is_at_exit ? emit_send_exit : emit_send_entry);
	for (const struct call *call = builder->call = calls; call < calls + count;
	     builder->call = ++call) {
		is_named[row_of(call->point)] = true;
		table[row_of(call->point)] = (struct dispatch_row){ add_call(builder), call->type };
	}
	for (size_t row = 0; row < ROWS; row++)
		if (!is_named[row])
			table[row] = table[row | SYSCALL_UNKNOWN];

	asm_place(code, dispatch);
	asm_op(code, BPF_AND, R0, ROWS - 1);
	frame_store(code, FRAME_INDEX, R0);
	asm_op(code, BPF_MUL, R0, sizeof(*table));
	emit_constant(gen, R1, table, sizeof(table));
	asm_op(code, BPF_ADD, R1, R0);
	asm_load(code, 2, R0, R1, offsetof(struct dispatch_row, block));
	asm_if(code, R0, BPF_JEQ, BLOCK_NONE, gen->done);
	asm_load(code, 2, R1, R1, offsetof(struct dispatch_row, type));
	frame_store(code, FRAME_TYPE, R1);
	emit_dispatch(&builder->blocks, code);
}

static struct error *plan_call(struct hooks *hooks, const struct point *point, struct call *call)
{
	const struct kernel_event *entry = &point->events[HALF_ENTRY];
	*call = (struct call){ .point = point, .has_state = point->flags & SYSCALL_LOSES_NUMBER };
	if (!point->is_selected)
		return NULL;
	call->type = hooks_add_event(hooks, entry);
	hooks_add_event(hooks, &point->events[HALF_EXIT]);
	hooks_add_event(hooks, &point->events[HALF_PAIR]);

	const struct kernel_event *exit = &point->events[HALF_EXIT];
	struct error *err = filter_bind_pair(hooks->rules, point->events, &call->filters);
	if (!err)
		err = filter_bind(hooks->rules, exit,
				  (struct bind_request){ &exit->type, .half = HALF_EXIT,
							 .filters = ALL_FILTERS },
				  &call->orphan);
	for (size_t i = 0; i < entry->type.field_count; i++)
		call->may_retry |= entry->readings[i].may_fail;
	call->may_retry &= call->filters.entry.length ||
			   program_is_conditional(&call->filters.follower);
	call->has_state |= point->detail || call->may_retry ||
			   program_is_conditional(&call->filters.follower) ||
			   pair_keeps_entry(&call->filters);
	return err;
}

static struct error *attach_program(struct builder *builder, const struct call *calls, size_t count,
				    bool at_exit)
{
	struct generator *gen = &builder->gen;
	generator_init(gen, &builder->hooks->environment);
	gen->interruptible = gen->preemptible = true;
	gen->is_at_exit = at_exit;
	emit_program(builder, calls, count);
	struct error *err = hooks_add_typed(builder->hooks, gen, at_exit ? "sys_exit" : "sys_enter",
					    (struct hook){ .title = "system calls" });
	generator_destroy(gen);
	blocks_destroy(&builder->blocks);
	return err;
}

struct error *syscalls_attach(struct hooks *hooks, struct point *points, size_t count)
{
	struct builder builder = { .hooks = hooks };
	struct error *err = task_storage_create(sizeof(struct call_state), &builder.storage_fd);
	if (err)
		return err;
	hooks_keep(hooks, builder.storage_fd);

	scoped_free struct call *calls = xcalloc(count, sizeof(*calls));
	for (size_t i = 0; i < count && !err; i++)
		err = plan_call(hooks, &points[i], &calls[i]);
	for (int at_exit = 0; at_exit <= 1 && !err; at_exit++)
		err = attach_program(&builder, calls, count, at_exit);
	for (size_t i = 0; i < count; i++) {
		pair_filters_destroy(&calls[i].filters);
		program_destroy(&calls[i].orphan);
	}
	return err;
}
