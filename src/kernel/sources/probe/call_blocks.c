#include "kernel/sources/probe/call_blocks.h"

#include "binary/instruction.h"
#include "bpf/store_field.h"
#include "bpf/write_record.h"
#include "kernel/attach/registers.h"
#include "kernel/sources/probe/branches.h"
#include "kernel/sources/probe/entry_addresses.h"
#include "probe/fetches.h"
#include "probe/saved_call.h"

/* A call's struct call_key takes this slot and the two above it. */
#define FRAME_KEY FRAME_NUMBER
#define KEY(member) (FRAME_KEY + (int)offsetof(struct call_key, member))
#define CALL(member) offsetof(struct saved_call, member)

_Static_assert(FRAME_KEY + (int)sizeof(struct call_key) <= FRAME_STATE, "the key must fit");
_Static_assert(CALL(unread_bits) == offsetof(struct kernel_record, unread_bits),
	       "fields are kept as in a record");

/*
 * Replaces the goroutine in R0 with the top of its stack. The goroutine's page can be absent for a
 * moment while the kernel moves it, so the read waits for the page. If it still fails, the code
 * counts a missed return and yields 0.
 */
static void emit_go_stack_top(struct generator *gen)
{
	enum { GO_STACK_TOP = 8 };
	struct assembly *code = &gen->code;
	label failed = asm_label(code), after = asm_label(code);
	// A program that may sleep cannot read perf counters.
	gen->reads_may_fault = !gen->config->counter_count;
	gen->is_sleepable |= gen->reads_may_fault;
	emit_deref(gen, (struct deref){ GO_STACK_TOP, 8, ACCESS_USER }, failed);
	gen->reads_may_fault = false;
	asm_goto(code, after);
	asm_place(code, failed);
	emit_count_loss(gen, LOSS_MISSED_RETURN);
	asm_move(code, R0, 0);
	asm_place(code, after);
}

/* Builds the current call's struct call_key at FRAME_KEY. */
static void emit_key(const struct probe_block *block)
{
	struct generator *gen = block->gen;
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	bool is_go = probe_is_of_go(block->probe);
	asm_load(code, 4, R0, TASK, block->probe->object ? offsets->task_tgid : offsets->task_pid);
	asm_store(code, 4, FRAME, KEY(task), R0);
	frame_load(code, R0, FRAME_TYPE);
	asm_store(code, 4, FRAME, KEY(type), R0);
	asm_move(code, R0, 0);
	frame_store(code, KEY(goroutine), R0);
	if (is_go) {
		// A goroutine's stack moves as it grows, but the depth in the stack stays the same.
		asm_load(code, 8, R0, BASE, REGISTER_GOROUTINE);
		frame_store(code, KEY(goroutine), R0);
		emit_go_stack_top(gen);
	}
	if (block->is_fexit) {
		frame_load(code, R1, FRAME_STATE);
	} else {
		asm_load(code, 8, R1, BASE, REGISTER_SP);
		asm_op(code, BPF_SUB, R1, R0);
		asm_address(code, R1, R1, block->is_after_return ? -RETURN_ADDRESS_SIZE : 0);
	}
	frame_store(code, KEY(position), R1);
}

/* Calls a map helper on the call table, with the key at FRAME_KEY. */
static void emit_table_call(const struct probe_block *block, enum bpf_func_id helper)
{
	asm_map(&block->gen->code, R1, block->calls->fd);
	asm_address(&block->gen->code, R2, FRAME, FRAME_KEY);
	asm_call(&block->gen->code, helper);
}

/* Adds a row of zeros under the key at FRAME_KEY. */
static void emit_add_row(const struct probe_block *block)
{
	asm_map_value(&block->gen->code, R3, block->gen->config->memory->globals_fd,
		      offsetof(struct globals, zeros));
	asm_move(&block->gen->code, R4, BPF_ANY);
	emit_table_call(block, BPF_FUNC_map_update_elem);
}

/*
 * Points FRAME_STATE to this call's row, with its flags cleared. If it reuses the row of a kernel
 * call, it counts that call's return as missed. If the table is full, it counts the call's events
 * as lost and exits.
 */
static void emit_begin_call(const struct probe_block *block)
{
	struct generator *gen = block->gen;
	struct assembly *code = &gen->code;
	label fresh = asm_label(code), ready = asm_label(code);
	emit_key(block);
	emit_table_call(block, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JEQ, 0, fresh);
	asm_load(code, 4, R1, R0, CALL(flags));
	asm_op(code, BPF_AND, R1, CALL_MUST_RETURN);
	asm_if(code, R1, BPF_JEQ, 0, ready);
	emit_count_loss(gen, LOSS_MISSED_RETURN);
	asm_goto(code, ready);

	asm_place(code, fresh);
	emit_add_row(block);
	emit_table_call(block, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JNE, 0, ready);
	emit_count_loss(gen, LOSS_NO_STATE);
	if (block->filters.entry.length)
		emit_count_loss(gen, LOSS_NO_STATE);
	asm_goto(code, gen->done);
	asm_place(code, ready);
	asm_store(code, 8, R0, 0, 0);
	frame_store(code, FRAME_STATE, R0);
}

/*
 * Fills the struct saved_call at FRAME_STATE, and saves the entry's fields if the exit needs them.
 * The first two fields are ip and parent_ip, which the struct already has.
 */
static void emit_save_call(const struct probe_block *block, const struct kernel_event *entry)
{
	struct generator *gen = block->gen;
	struct entry_addresses addresses = probe_entry_addresses(block->probe);
	struct fetch_place place = { .probe = block->probe };
	frame_load(&gen->code, RECORD, FRAME_STATE);
	emit_store_field(gen, &(struct field_fetch){ .fetch = addresses.function }, CALL(function),
			 0, 0);
	emit_store_field(gen, &(struct field_fetch){ .fetch = addresses.caller }, CALL(caller), 0,
			 0);
	for (int i = 0; i < ARGUMENT_REGISTERS; i++)
		emit_store_field(gen, &(struct field_fetch){ .fetch = fetch_argument(&place, i) },
				 CALL(arguments[i]), 0, 0);
	for (size_t i = 2;
	     entry && pair_needs_entry(&block->filters) && i < entry->type.field_count; i++) {
		int at;
		uint32_t unread_bit;
		struct field_fetch saved = saved_call_field(entry, i, &at, &unread_bit);
		emit_store_field(gen, &saved, at, unread_bit, 0);
	}
}

static void emit_set_flags(const struct probe_block *block, uint32_t flags)
{
	frame_load(&block->gen->code, R1, FRAME_STATE);
	asm_store(&block->gen->code, 4, R1, CALL(flags),
		  flags | (block->probe->object ? 0 : CALL_MUST_RETURN));
}

static void emit_set_time(struct assembly *code, struct reg time)
{
	frame_load(code, R1, FRAME_STATE);
	asm_store(code, 8, R1, CALL(time), time);
}

/* Builds the key of the row which says that the next hit of the entry comes from a loop. */
static void emit_loop_key(const struct probe_block *block)
{
	emit_key(block);
	frame_store(&block->gen->code, KEY(goroutine), -1);
}

void emit_probe_back_edge(const struct probe_block *block)
{
	struct generator *gen = block->gen;
	if (block->condition != BRANCH_NO_CONDITION)
		emit_unless_taken(&gen->code, block->condition, gen->done);
	emit_loop_key(block);
	emit_add_row(block);
}

/* The results that the entry carries to the exit's filter are at the end of the call's row. */
static int results_offset(const struct probe_block *block)
{
	return (int)(block->calls->row_size - block->filters.carry.carried_count);
}

void emit_probe_entry(const struct probe_block *block)
{
	struct generator *gen = block->gen;
	struct assembly *code = &gen->code;
	const struct pair_filters *filters = &block->filters;
	const struct kernel_event *entry =
		block->probe->form == PROBE_RETURN ?
			NULL :
			&block->site->events[block->probe->form == PROBE_PAIR];
	label not_chosen = asm_label(code), decided = asm_label(code), rejected = asm_label(code);
	if (block->probe->back_edges.count) {
		emit_loop_key(block);
		emit_table_call(block, BPF_FUNC_map_delete_elem);
		asm_if(code, R0, BPF_JEQ, 0, gen->done);
	}
	if (entry && block->probe->object)
		emit_prefault(gen, entry);
	if (probe_needs_exit(block)) {
		emit_begin_call(block);
		emit_save_call(block, entry);
		emit_filter(gen, entry, &filters->exit_at_entry, not_chosen);
		emit_set_flags(block, CALL_RECORDS_EXIT);
		asm_goto(code, decided);
		asm_place(code, not_chosen);
		if (filters->exit_at_exit.length)
			emit_set_flags(block, CALL_UNDECIDED);
		emit_count_if_unread(gen);
		emit_carry_results(gen, entry, filters, results_offset(block));
		asm_place(code, decided);
		asm_call(code, BPF_FUNC_ktime_get_ns);
		emit_set_time(code, R0);
	}
	if (!filters->entry.length)
		return;

	emit_filter(gen, entry, &filters->entry, rejected);
	emit_record(gen, entry);
	if (probe_needs_exit(block) && !gen->config->counts) {
		// Readers match an exit to its entry by the duration, so that must count from the
		// record's own time.
		frame_load(code, R0, FRAME_TIME);
		emit_set_time(code, R0);
	}
	asm_goto(code, gen->done);
	asm_place(code, rejected);
	emit_count_if_unread(gen);
}

/* Advances FRAME_TYPE to the event of `phase`, and records that event. */
static void emit_record_at_exit(const struct probe_block *block, enum phase phase)
{
	struct assembly *code = &block->gen->code;
	frame_load(code, R1, FRAME_TYPE);
	asm_address(code, R1, R1, phase ? phase - PHASE_ENTRY : 0);
	frame_store(code, FRAME_TYPE, R1);
	emit_record(block->gen, &block->site->events[phase]);
}

/* Sets FRAME_DURATION to the time since the entry. */
static void emit_duration(struct assembly *code)
{
	asm_call(code, BPF_FUNC_ktime_get_ns);
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 8, R1, R1, CALL(time));
	asm_op(code, BPF_SUB, R0, R1);
	frame_store(code, FRAME_DURATION, R0);
}

void emit_probe_exit(const struct probe_block *block)
{
	struct generator *gen = block->gen;
	struct assembly *code = &gen->code;
	bool is_return_only = block->probe->form == PROBE_RETURN;
	label not_chosen = asm_label(code), rejected = asm_label(code), ended = asm_label(code);
	emit_key(block);
	emit_table_call(block, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JEQ, 0, gen->done);
	frame_store(code, FRAME_STATE, R0);
	if (!block->is_after_return) {
		// The row may be that of an abandoned call, and this return that of another caller.
		struct fetch caller = probe_entry_addresses(block->probe).caller;
		emit_fetch(gen, &caller, 0);
		frame_load(code, R1, FRAME_STATE);
		asm_load(code, 8, R1, R1, CALL(caller));
		// A caller that could not be read, as from a page that was being moved, proves
		// nothing.
		label is_same_caller = asm_label(code);
		asm_if(code, R0, BPF_JEQ, 0, is_same_caller);
		asm_if(code, R1, BPF_JEQ, 0, is_same_caller);
		asm_if(code, R0, BPF_JNE, R1, ended);
		asm_place(code, is_same_caller);
	}
	if (block->probe->object)
		emit_prefault(gen,
			      &block->site->events[is_return_only ? PHASE_INSTANT : PHASE_EXIT]);

	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 4, R0, R1, CALL(flags));
	asm_store(code, 4, R1, CALL(flags), 0);
	asm_if(code, R0, BPF_JSET, CALL_UNDECIDED, not_chosen);
	asm_if(code, R0, BPF_JEQ, 0, ended);
	if (gen->config->counts)
		emit_duration(code);
	if (block->filters.exit_at_entry.length)
		emit_record_at_exit(block,
				    block->filters.counts_complete ? PHASE_COMPLETE : PHASE_EXIT);
	asm_goto(code, ended);

	asm_place(code, not_chosen);
	if (block->filters.exit_at_exit.length) {
		emit_duration(code);
		emit_pair_filter(
			gen, &block->site->events[is_return_only ? PHASE_INSTANT : PHASE_COMPLETE],
			&block->filters, results_offset(block), rejected);
		emit_record_at_exit(block, is_return_only ? PHASE_INSTANT : PHASE_COMPLETE);
		asm_goto(code, ended);
	}
	asm_place(code, rejected);
	emit_count_if_unread(gen);
	asm_place(code, ended);
	emit_table_call(block, BPF_FUNC_map_delete_elem);
}
