#include "kernel/sources/syscall/programs.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "bpf/loader.h"
#include "kernel/attach/registers.h"
#include "kernel/sources/syscall/call_blocks.h"
#include "kernel/sources/syscall/compat32.h"
#include "kernel/sources/syscall/exec.h"
#include "kernel/sources/syscall/saved_fields.h"
#include "rule/typed_filter.h"

enum { ROWS = 2 * SYSCALL_NUMBERS };

struct dispatch_row {
	uint16_t block;
	uint16_t type; /* the entry's type id; those of the exit and the complete event follow */
};

/* Returns the set of the multiplexers' operations, for emit_demultiplex(). */
static uint64_t find_operations(const struct traced_call *calls, size_t count)
{
	uint64_t operations = 0;
	for (const struct traced_call *call = calls; call < calls + count; call++)
		if (multiplexed_name(call->site->number))
			operations |= UINT64_C(1)
				      << (call->site->number - SYSCALL_FIRST_MULTIPLEXED);
	return operations;
}

/* Takes a call's number in R0. Stores it in FRAME_NUMBER, and puts the call's row in R0. */
static void emit_row(struct syscall_builder *builder, uint64_t operations)
{
	struct assembly *code = &builder->gen.code;
	label known = asm_label(code), native = asm_label(code);
	int32_t member = kernel_types_offset(&builder->hooks->kernel->types, COMPAT_MEMBER);
	asm_extend(code, R0, 4, false);
	frame_store(code, FRAME_NUMBER, R0);
	asm_if(code, R0, BPF_JLT, SYSCALL_FIRST_MULTIPLEXED, known);
	asm_move(code, R0, SYSCALL_UNKNOWN);
	asm_place(code, known);
	asm_load(code, COMPAT_MEMBER_SIZE, R1, TASK, member);
	asm_op(code, BPF_AND, R1, COMPAT_FLAG);
	asm_if(code, R1, BPF_JEQ, 0, native);
	if (operations)
		emit_demultiplex(&builder->gen, operations);
	asm_op(code, BPF_ADD, R0, SYSCALL_NUMBERS);
	asm_place(code, native);
}

/*
 * At an exit the registers can have the wrong number: any exec leaves execve's, and sigreturn
 * leaves none. If the row in R0 may be wrong in that way, this replaces it with the row that the
 * entry saved.
 */
static void emit_recall_row(struct syscall_builder *builder, const struct traced_call *calls,
			    size_t count)
{
	struct assembly *code = &builder->gen.code;
	label doubtful = asm_label(code), as_it_was = asm_label(code), after = asm_label(code);
	for (size_t i = 0; i < count; i++)
		if (calls[i].site->flags & SYSCALL_IS_EXECVE ||
		    calls[i].site->number == SYSCALL_UNKNOWN)
			asm_if(code, R0, BPF_JEQ, syscall_row(calls[i].site), doubtful);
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

/*
 * Emits the test of the scope. During a call, tracing may pause, or the task may leave the traced
 * CPUs or cgroup. An exit that is skipped for that reason still clears the call's state, so that no
 * later exit takes it for its own.
 */
static void emit_scope(struct syscall_builder *builder)
{
	struct generator *gen = &builder->gen;
	if (!gen->is_at_exit) {
		scope_emit_prologue(&builder->hooks->scope, gen);
		return;
	}
	label done = gen->done, outside = asm_label(&gen->code), inside = asm_label(&gen->code);
	gen->done = builder->hooks->tasks_can_leave ? outside : done;
	scope_emit_current_test(&builder->hooks->scope, gen);
	gen->done = outside;
	emit_enter_cpu(gen);
	gen->done = done;
	asm_goto(&gen->code, inside);
	asm_place(&gen->code, outside);
	emit_find_state(builder, 0);
	asm_if(&gen->code, R0, BPF_JEQ, 0, done);
	asm_store(&gen->code, 8, R0, STATE(row), 0);
	if (builder->overflow_fd >= 0)
		emit_release_saved(gen, builder->overflow_fd);
	asm_goto(&gen->code, done);
	asm_place(&gen->code, inside);
}

/* Goes from the beginning that several entries share to the block that writes this call's. */
static void emit_choose_writer(struct syscall_builder *builder, const uint8_t writers[ROWS])
{
	struct assembly *code = &builder->gen.code;
	if (!builder->writers.start_count)
		return;
	asm_place(code, builder->choose_writer);
	frame_load(code, R0, FRAME_INDEX);
	asm_op(code, BPF_AND, R0, ROWS - 1);
	emit_constant(&builder->gen, R1, writers, ROWS);
	asm_op(code, BPF_ADD, R1, R0);
	asm_load(code, 1, R0, R1, 0);
	emit_dispatch(&builder->writers, code);
}

static void emit_program(struct syscall_builder *builder, const struct traced_call *calls,
			 size_t count)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	label dispatch = asm_label(code);
	emit_scope(builder);
	// Saved fields must last until their exit is written, so every path frees them at its end.
	label done = gen->done;
	if (gen->is_at_exit && builder->overflow_fd >= 0) {
		frame_store(code, FRAME_STATE, 0);
		gen->done = asm_label(code);
	}
	emit_argument(gen, R1, 0);
	emit_argument(gen, R0, 1);
	frame_store(code, FRAME_PT_REGS, R1);
	if (gen->is_at_exit) {
		frame_store(code, FRAME_RETURN, R0);
		asm_load(code, REGISTER_SYSCALL_SIZE, R0, R1, REGISTER_SYSCALL);
	}
	emit_row(builder, find_operations(calls, count));
	if (gen->is_at_exit)
		emit_recall_row(builder, calls, count);
	asm_goto(code, dispatch);

	struct dispatch_row table[ROWS] = { 0 };
	uint8_t writers[ROWS] = { 0 };
	bool is_named[ROWS] = { false };

	builder->choose_writer = asm_label(code);
	add_shared_blocks(builder);
	for (const struct traced_call *call = builder->call = calls; call < calls + count;
	     builder->call = ++call) {
		uint32_t row = syscall_row(call->site);
		is_named[row] = true;
		table[row] = (struct dispatch_row){ add_call_blocks(builder, &writers[row]),
						    call->type };
	}
	for (size_t row = 0; row < ROWS; row++)
		if (!is_named[row])
			table[row] = table[row | SYSCALL_UNKNOWN];
	emit_choose_writer(builder, writers);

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
	if (gen->done == done)
		return;
	asm_place(code, gen->done);
	gen->done = done;
	frame_load(code, R0, FRAME_STATE);
	asm_if(code, R0, BPF_JEQ, 0, done);
	emit_release_saved(gen, builder->overflow_fd);
}

static bool names_saved_field(const struct filter *filter, const struct kernel_event *pair)
{
	struct expr expr = filter_expr(filter);
	for (const struct expr_node *node = expr.nodes; node < expr.nodes + expr.node_count;
	     node++) {
		ptrdiff_t index = node->op == EXPR_NAME && node->detail != NAME_CONTEXT ?
					  typed_find_field(&pair->type, node->detail,
							   expr_node_text(&expr, *node)) :
					  -1;
		if (index >= 0 && pair->field_fetches[index].fetch.fallback)
			return true;
	}
	return false;
}

/*
 * A complete event's record has all its entry's fields. A count needs only those that an expression
 * names.
 */
static bool must_save_fields(const struct hooks *hooks, const struct traced_call *call)
{
	const struct kernel_event *events = call->site->events;
	if (!pair_needs_entry(&call->filters) || !saved_size_max(&events[PHASE_ENTRY]))
		return false;
	bool is_needed = !hooks->config.counts;
	for (size_t i = 0; i < hooks->rules->count; i++)
		is_needed |=
			names_saved_field(&hooks->rules->items[i].filter, &events[PHASE_COMPLETE]);
	for (int i = 0; i < COUNT_FORMULAS; i++)
		is_needed |= names_saved_field(&hooks->rules->counting.formulas[i].parsed,
					       &events[PHASE_COMPLETE]);
	return is_needed;
}

static struct error *plan_call(struct hooks *hooks, const struct event_site *site,
			       struct traced_call *call)
{
	const struct kernel_event *entry = &site->events[PHASE_ENTRY];
	*call = (struct traced_call){ .site = site,
				      .has_state = site->flags & SYSCALL_LOSES_NUMBER };
	if (!site->is_selected)
		return NULL;
	call->type = hooks_add_event_type(hooks, entry);
	hooks_add_event_type(hooks, &site->events[PHASE_EXIT]);
	hooks_add_event_type(hooks, &site->events[PHASE_COMPLETE]);

	const struct kernel_event *exit = &site->events[PHASE_EXIT];
	struct error *err = filter_bind_pair(hooks->rules, site->events, &call->filters);
	if (!err)
		err = filter_bind(hooks->rules, exit,
				  (struct bind_request){ &exit->type, .phase = PHASE_EXIT,
							 .filters = ALL_FILTERS },
				  &call->exit_without_entry);
	for (size_t i = 0; i < entry->type.field_count; i++)
		call->may_reread |= entry->field_fetches[i].may_fail;
	call->may_reread &= call->filters.entry.length ||
			    program_is_conditional(&call->filters.exit_at_entry);
	call->saves_fields = must_save_fields(hooks, call);
	call->has_state |= site->source_data || is_multiplexed(call) || call->may_reread ||
			   program_is_conditional(&call->filters.exit_at_entry) ||
			   pair_needs_entry(&call->filters);
	return err;
}

/* If tracefs describes no system call at all, this assumes that the kernel has the call. */
static bool kernel_has_call(const struct running_kernel *kernel, const char *name)
{
	scoped_free char *path = xasprintf("events/syscalls/sys_enter_%s", name);
	return faccessat(kernel->tracefs_fd, path, F_OK, 0) == 0 ||
	       faccessat(kernel->tracefs_fd, "events/syscalls", F_OK, 0) != 0;
}

/*
 * The calls that uprobes make would be taken for unknown ones, so they get sites that are not
 * selected. They have SYSCALL_LOSES_NUMBER, because the kernel hides them from the probe that they
 * serve.
 */
static void hide_calls_of_probes(const struct running_kernel *kernel,
				 const struct event_site *sites, size_t count,
				 struct event_sites *hidden)
{
	bool wants_unknown = false;
	for (size_t i = 0; i < count; i++)
		wants_unknown |= sites[i].is_selected && syscall_row(&sites[i]) == SYSCALL_UNKNOWN;
	for (uint32_t number = 0; wants_unknown && number < SYSCALL_NUMBERS; number++)
		if (syscall_of_probes(number) && kernel_has_call(kernel, syscall_of_probes(number)))
			*array_push(hidden->items, hidden->count) =
				(struct event_site){ .number = number,
						     .flags = SYSCALL_LOSES_NUMBER };
}

static struct error *attach_program(struct syscall_builder *builder,
				    const struct traced_call *calls, size_t count, bool at_exit)
{
	struct generator *gen = &builder->gen;
	generator_init(gen, &builder->hooks->config);
	gen->interruptible = gen->preemptible = true;
	gen->is_at_exit = at_exit;
	emit_program(builder, calls, count);
	struct error *err = hooks_add_raw_tracepoint(builder->hooks, gen,
						     at_exit ? "sys_exit" : "sys_enter",
						     (struct hook){ .title = "system calls" });
	generator_destroy(gen);
	blocks_destroy(&builder->blocks);
	blocks_destroy(&builder->writers);
	return err;
}

static struct error *create_maps(struct syscall_builder *builder, const struct traced_call *calls,
				 size_t count)
{
	size_t saved_size = 0;
	for (const struct traced_call *call = calls; call < calls + count; call++)
		if (call->saves_fields)
			saved_size =
				MAX(saved_size, saved_size_max(&call->site->events[PHASE_ENTRY]));
	struct error *err = task_storage_create(saved_size ? sizeof(struct syscall_state) :
							     STATE(saved_unread_bits),
						&builder->storage_fd);
	if (err)
		return err;
	hooks_own_fd(builder->hooks, builder->storage_fd);
	if (saved_size && !(err = saved_overflow_create(saved_size, &builder->overflow_fd)))
		hooks_own_fd(builder->hooks, builder->overflow_fd);
	return err;
}

struct error *syscalls_attach(struct hooks *hooks, struct event_site *sites, size_t count)
{
	struct syscall_builder builder = { .hooks = hooks, .overflow_fd = -1 };
	struct error *err = NULL;
	struct event_sites hidden = { 0 };
	hide_calls_of_probes(hooks->kernel, sites, count, &hidden);
	scoped_free struct traced_call *calls = xcalloc(count + hidden.count, sizeof(*calls));
	for (size_t i = 0; i < count && !err; i++)
		err = plan_call(hooks, &sites[i], &calls[i]);
	for (size_t i = 0; i < hidden.count && !err; i++)
		err = plan_call(hooks, &hidden.items[i], &calls[count++]);
	if (!err)
		err = create_maps(&builder, calls, count);
	if (!err)
		err = exec_program_attach(&builder, calls, count);
	for (int at_exit = 0; at_exit <= 1 && !err; at_exit++)
		err = attach_program(&builder, calls, count, at_exit);
	for (size_t i = 0; i < count; i++) {
		pair_filters_destroy(&calls[i].filters);
		program_destroy(&calls[i].exit_without_entry);
	}
	free(hidden.items);
	return err;
}
