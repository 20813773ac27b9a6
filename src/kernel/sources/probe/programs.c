/* The programs for probes. One serves many places, whose cookies say which block and which type. */
#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "binary/instruction.h"
#include "bpf/blocks.h"
#include "bpf/filter.h"
#include "bpf/store_field.h"
#include "bpf/write_record.h"
#include "kernel/attach/registers.h"
#include "kernel/attach/task_fetch.h"
#include "kernel/sources/probe/branches.h"
#include "kernel/sources/probe/fexit.h"
#include "probe/fetch_syntax.h"

/* Well within the reach of a jump. */
enum { PROGRAM_ITEMS_MAX = 16000 };

/* The upper half leads to the function: from the probed place in a file, or as a kernel's low bits.
 */
enum { COOKIE_BLOCK_SHIFT = 16, COOKIE_FUNCTION_SHIFT = 32 };
#define FRAME_COOKIE FRAME_RETURN
#define FRAME_KEY FRAME_NUMBER
#define KEY(member) (FRAME_KEY + (int)offsetof(struct call_key, member))
#define CALL(member) offsetof(struct call_frame, member)

_Static_assert(FRAME_KEY + (int)sizeof(struct call_key) <= FRAME_STATE, "the key must fit");
_Static_assert(CALL(marks) == offsetof(struct kernel_record, marks), "fields are kept as in a "
								     "record");

struct builder {
	struct generator gen;
	struct hooks *hooks;
	struct blocks blocks;
	label dispatch;
	struct attach_point *attach_points;
	size_t attach_point_count;
	bool is_open;
	bool may_use_fexit;

	struct event_site *site;
	const struct probe *probe;
	struct pair_filters filters;
	bool is_after_return;
	bool is_fexit; /* FRAME_STATE starts as the entry's stack pointer */
	uint32_t condition;
};

void probe_finish_function(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	struct assembly *code = &gen->code;
	bool is_kernels = fetch->details[0];
	asm_load(code, 8, R0, BASE, REGISTER_IP);
	frame_load(code, R1, FRAME_COOKIE);
	asm_op(code, is_kernels ? BPF_RSH : BPF_ARSH, R1, COOKIE_FUNCTION_SHIFT);
	if (is_kernels)
		asm_op(code, BPF_AND, R0, ~(uint64_t)UINT32_MAX);
	asm_op(code, BPF_ADD, R0, R1);
}

void probe_finish_name(struct generator *gen, const struct fetch *fetch UNUSED, label failed UNUSED)
{
	emit_fetch(gen, &gen->environment->contexts[CONTEXT_PROCNAME].fetch, 0);
}

static void emit_pointers(struct generator *gen, const int32_t *offsets, size_t count)
{
	asm_move(&gen->code, R0, TASK);
	for (size_t i = 0; i < count; i++)
		emit_hop(gen, (struct hop){ offsets[i], 8, ACCESS_KERNEL }, 0);
}

void probe_finish_caller(struct generator *gen, const struct fetch *fetch, label failed UNUSED)
{
	struct assembly *code = &gen->code;
	const struct kernel_offsets *members = gen->environment->members;
	bool is_kernels = fetch->details[0];
#ifdef __x86_64__
	asm_load(code, 8, R0, BASE, REGISTER_SP);
	emit_hop(gen, (struct hop){ 0, 8, is_kernels ? ACCESS_KERNEL : ACCESS_USER }, 0);
#else
	asm_load(code, 8, R0, BASE, REGISTER_LINK);
#endif
	if (is_kernels || members->return_original < 0 || members->area_address < 0)
		return;

	// After a tail call from a function whose return is probed, it is the trampoline, which
	// begins a page.
	label kept = asm_label(code), after = asm_label(code);
	asm_if(code, R0, BPF_JSET, 0xfff, after);
	frame_store(code, FRAME_KEPT, R0);
	emit_pointers(gen,
		      (int32_t[]){ members->task_mm, members->mm_trampoline_area,
				   members->area_address },
		      3);
	frame_load(code, R1, FRAME_KEPT);
	asm_if(code, R0, BPF_JNE, R1, kept);
	emit_pointers(gen,
		      (int32_t[]){ members->task_probes, members->probes_returns,
				   members->return_original },
		      3);
	asm_goto(code, after);
	asm_place(code, kept);
	asm_move(code, R0, R1);
	asm_place(code, after);
}

static struct fetch address_fetch(const struct builder *builder, bool of_caller)
{
	return (struct fetch){ .finish = of_caller ? probe_finish_caller : probe_finish_function,
			       .details = { !builder->probe->object } };
}

/* Takes a goroutine in R0. Its page can be away for a moment, while the kernel moves it. */
static void emit_go_stack_top(struct generator *gen)
{
	enum { GO_STACK_TOP = 8 };
	struct assembly *code = &gen->code;
	label failed = asm_label(code), after = asm_label(code);
	// A program that may sleep cannot read perf counters.
	gen->is_touching = !gen->environment->counter_count;
	gen->sleeps |= gen->is_touching;
	emit_hop(gen, (struct hop){ GO_STACK_TOP, 8, ACCESS_USER }, failed);
	gen->is_touching = false;
	asm_goto(code, after);
	asm_place(code, failed);
	emit_count_loss(gen, LOSS_MISSED_RETURN);
	asm_move(code, R0, 0);
	asm_place(code, after);
}

static void emit_key(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct kernel_offsets *members = gen->environment->members;
	bool is_go = probe_is_of_go(builder->probe);
	asm_load(code, 4, R0, TASK,
		 builder->probe->object ? members->task_tgid : members->task_pid);
	asm_store(code, 4, FRAME, KEY(task), R0);
	frame_load(code, R0, FRAME_TYPE);
	asm_store(code, 4, FRAME, KEY(type), R0);
	asm_move(code, R0, 0);
	frame_store(code, KEY(goroutine), R0);
	if (is_go) {
		// Its stack moves as it grows, but the depth in it stays.
		asm_load(code, 8, R0, BASE, REGISTER_GOROUTINE);
		frame_store(code, KEY(goroutine), R0);
		emit_go_stack_top(gen);
	}
	if (builder->is_fexit) {
		frame_load(code, R1, FRAME_STATE);
	} else {
		asm_load(code, 8, R1, BASE, REGISTER_SP);
		asm_op(code, BPF_SUB, R1, R0);
		asm_address(code, R1, R1, builder->is_after_return ? -RETURN_ADDRESS_SIZE : 0);
	}
	frame_store(code, KEY(position), R1);
}

static void emit_table_call(struct builder *builder, enum bpf_func_id helper)
{
	asm_map(&builder->gen.code, R1, builder->hooks->calls.fd);
	asm_address(&builder->gen.code, R2, FRAME, FRAME_KEY);
	asm_call(&builder->gen.code, helper);
}

/* Of zeros. */
static void emit_add_row(struct builder *builder)
{
	asm_map_value(&builder->gen.code, R3, builder->gen.environment->memory->globals_fd,
		      offsetof(struct globals, overrun));
	asm_move(&builder->gen.code, R4, BPF_ANY);
	emit_table_call(builder, BPF_FUNC_map_update_elem);
}

/* Sets FRAME_STATE to this call's frame, with no flags. */
static void emit_new_frame(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	label fresh = asm_label(code), ready = asm_label(code);
	emit_key(builder);
	emit_table_call(builder, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JEQ, 0, fresh);
	asm_load(code, 4, R1, R0, CALL(flags));
	asm_op(code, BPF_AND, R1, CALL_MUST_RETURN);
	asm_if(code, R1, BPF_JEQ, 0, ready);
	emit_count_loss(gen, LOSS_MISSED_RETURN);
	asm_goto(code, ready);

	asm_place(code, fresh);
	emit_add_row(builder);
	emit_table_call(builder, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JNE, 0, ready);
	emit_count_loss(gen, LOSS_NO_STATE);
	if (builder->filters.entry.length)
		emit_count_loss(gen, LOSS_NO_STATE);
	asm_goto(code, gen->done);
	asm_place(code, ready);
	asm_store(code, 8, R0, 0, 0);
	frame_store(code, FRAME_STATE, R0);
}

static void emit_fill_frame(struct builder *builder, const struct kernel_event *entry)
{
	struct generator *gen = &builder->gen;
	struct fetch_place place = { .probe = builder->probe };
	frame_load(&gen->code, RECORD, FRAME_STATE);
	emit_store_field(gen, &(struct field_fetch){ .fetch = address_fetch(builder, false) },
			 CALL(function), 0, 0);
	emit_store_field(gen, &(struct field_fetch){ .fetch = address_fetch(builder, true) },
			 CALL(caller), 0, 0);
	for (int i = 0; i < ARGUMENT_REGISTERS; i++)
		emit_store_field(gen, &(struct field_fetch){ .fetch = fetch_argument(&place, i) },
				 CALL(arguments[i]), 0, 0);
	for (size_t i = 2;
	     entry && pair_keeps_entry(&builder->filters) && i < entry->type.field_count; i++) {
		int at;
		uint32_t mark;
		struct field_fetch keeping = probe_keeping(entry, i, &at, &mark);
		emit_store_field(gen, &keeping, at, mark, 0);
	}
}

static void emit_set_flags(struct builder *builder, uint32_t flags)
{
	frame_load(&builder->gen.code, R1, FRAME_STATE);
	asm_store(&builder->gen.code, 4, R1, CALL(flags),
		  flags | (builder->probe->object ? 0 : CALL_MUST_RETURN));
}

static void emit_set_time(struct assembly *code, struct reg time)
{
	frame_load(code, R1, FRAME_STATE);
	asm_store(code, 8, R1, CALL(time), time);
}

static bool follows_returns(const struct builder *builder)
{
	return builder->filters.follower.length || builder->filters.pair.length;
}

/* A row under this key says that the next hit of the entry is a loop's. */
static void emit_loop_key(struct builder *builder)
{
	emit_key(builder);
	frame_store(&builder->gen.code, KEY(goroutine), -1);
}

static void emit_way_back(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	if (builder->condition != CONDITION_NONE)
		emit_unless_taken(&gen->code, builder->condition, gen->done);
	emit_loop_key(builder);
	emit_add_row(builder);
}

/* The results that a pair's filter carries to the exit are at the end of the call's frame. */
static int results_offset(const struct builder *builder)
{
	return (int)(builder->hooks->calls.frame_size - builder->filters.carrying.carried_count);
}

static void emit_entry(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	const struct pair_filters *filters = &builder->filters;
	const struct kernel_event *entry =
		builder->probe->form == PROBE_RETURN ?
			NULL :
			&builder->site->events[builder->probe->form == PROBE_PAIR];
	label unfollowed = asm_label(code), decided = asm_label(code), rejected = asm_label(code);
	if (builder->probe->back_edges.count) {
		emit_loop_key(builder);
		emit_table_call(builder, BPF_FUNC_map_delete_elem);
		asm_if(code, R0, BPF_JEQ, 0, gen->done);
	}
	if (entry && builder->probe->object)
		emit_touch(gen, entry);
	if (follows_returns(builder)) {
		emit_new_frame(builder);
		emit_fill_frame(builder, entry);
		emit_filter(gen, entry, &filters->follower, unfollowed);
		emit_set_flags(builder, CALL_FOLLOWS);
		asm_goto(code, decided);
		asm_place(code, unfollowed);
		if (filters->pair.length)
			emit_set_flags(builder, CALL_UNDECIDED);
		emit_count_unread(gen);
		emit_carry_results(gen, entry, filters, results_offset(builder));
		asm_place(code, decided);
		asm_call(code, BPF_FUNC_ktime_get_ns);
		emit_set_time(code, R0);
	}
	if (!filters->entry.length)
		return;

	emit_filter(gen, entry, &filters->entry, rejected);
	emit_record(gen, entry);
	if (follows_returns(builder) && !gen->environment->counts) {
		// Readers know the entry by this.
		frame_load(code, R0, FRAME_TIME);
		emit_set_time(code, R0);
	}
	asm_goto(code, gen->done);
	asm_place(code, rejected);
	emit_count_unread(gen);
}

static void emit_ending(struct builder *builder, enum phase phase)
{
	struct assembly *code = &builder->gen.code;
	frame_load(code, R1, FRAME_TYPE);
	asm_address(code, R1, R1, phase ? phase - PHASE_ENTRY : 0);
	frame_store(code, FRAME_TYPE, R1);
	emit_record(&builder->gen, &builder->site->events[phase]);
}

static void emit_duration(struct assembly *code)
{
	asm_call(code, BPF_FUNC_ktime_get_ns);
	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 8, R1, R1, CALL(time));
	asm_op(code, BPF_SUB, R0, R1);
	frame_store(code, FRAME_DURATION, R0);
}

static void emit_exit(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	bool is_alone = builder->probe->form == PROBE_RETURN;
	label unfollowed = asm_label(code), rejected = asm_label(code), ended = asm_label(code);
	emit_key(builder);
	emit_table_call(builder, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JEQ, 0, gen->done);
	frame_store(code, FRAME_STATE, R0);
	if (!builder->is_after_return) {
		// The frame may be one that was abandoned, and this return another caller's.
		struct fetch caller = address_fetch(builder, true);
		emit_fetch(gen, &caller, 0);
		frame_load(code, R1, FRAME_STATE);
		asm_load(code, 8, R1, R1, CALL(caller));
		// A caller that could not be read, as from a page that was being moved, proves
		// nothing.
		label is_own = asm_label(code);
		asm_if(code, R0, BPF_JEQ, 0, is_own);
		asm_if(code, R1, BPF_JEQ, 0, is_own);
		asm_if(code, R0, BPF_JNE, R1, ended);
		asm_place(code, is_own);
	}
	if (builder->probe->object)
		emit_touch(gen, &builder->site->events[is_alone ? PHASE_INSTANT : PHASE_EXIT]);

	frame_load(code, R1, FRAME_STATE);
	asm_load(code, 4, R0, R1, CALL(flags));
	asm_store(code, 4, R1, CALL(flags), 0);
	asm_if(code, R0, BPF_JSET, CALL_UNDECIDED, unfollowed);
	asm_if(code, R0, BPF_JEQ, 0, ended);
	if (gen->environment->counts)
		emit_duration(code);
	if (builder->filters.follower.length)
		emit_ending(builder, builder->filters.counts_whole ? PHASE_COMPLETE : PHASE_EXIT);
	asm_goto(code, ended);

	asm_place(code, unfollowed);
	if (builder->filters.pair.length) {
		emit_duration(code);
		emit_pair_filter(gen,
				 &builder->site->events[is_alone ? PHASE_INSTANT : PHASE_COMPLETE],
				 &builder->filters, results_offset(builder), rejected);
		emit_ending(builder, is_alone ? PHASE_INSTANT : PHASE_COMPLETE);
		asm_goto(code, ended);
	}
	asm_place(code, rejected);
	emit_count_unread(gen);
	asm_place(code, ended);
	emit_table_call(builder, BPF_FUNC_map_delete_elem);
}

static void open_program(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	generator_init(gen, &builder->hooks->environment);
	gen->interruptible = gen->preemptible = builder->probe->object ? true : UNKNOWN;
	gen->is_quiet = !builder->probe->object;
	scope_emit_entry(&builder->hooks->scope, gen);
	asm_move(code, R1, BASE);
	asm_call(code, BPF_FUNC_get_attach_cookie);
	frame_store(code, FRAME_COOKIE, R0);
	asm_move(code, R1, R0);
	asm_op(code, BPF_AND, R1, UINT16_MAX);
	frame_store(code, FRAME_TYPE, R1);
	asm_op(code, BPF_RSH, R0, COOKIE_BLOCK_SHIFT);
	asm_op(code, BPF_AND, R0, UINT16_MAX);
	asm_goto(code, builder->dispatch = asm_label(code));
	builder->is_open = true;
}

static struct error *close_program(struct builder *builder)
{
	if (!builder->is_open)
		return NULL;
	asm_place(&builder->gen.code, builder->dispatch);
	emit_dispatch(&builder->blocks, &builder->gen.code);
	attach_points_sort(builder->attach_points, builder->attach_point_count);
	struct hook hook = { .title = "probes",
			     .attach_points = take_ptr(&builder->attach_points),
			     .attach_point_count = builder->attach_point_count };
	struct error *err = hooks_add_probes(builder->hooks, &builder->gen, hook);
	generator_destroy(&builder->gen);
	blocks_destroy(&builder->blocks);
	builder->attach_point_count = builder->is_open = 0;
	return err;
}

static void add_attach_point(struct builder *builder, uint16_t type,
			     void (*emit)(struct builder *builder), uint64_t address)
{
	const struct probe *probe = builder->probe;
	struct assembly *code = &builder->gen.code;
	struct asm_mark begun = block_begin(code);
	emit(builder);
	asm_goto(code, builder->gen.done);
	uint64_t block = block_number(&builder->blocks, block_end(&builder->blocks, code, begun));
	uint64_t function = probe->object ? probe->address - address : probe->address;

	struct attach_point *attach_point =
		array_push(builder->attach_points, builder->attach_point_count);
	*attach_point = (struct attach_point){ probe->object,
					       address,
					       probe->semaphore,
					       type | block << COOKIE_BLOCK_SHIFT |
						       function << COOKIE_FUNCTION_SHIFT,
					       builder->is_after_return,
					       emit == emit_entry,
					       &builder->site->refusal };
	if (probe->object)
		object_offset_of(probe->object, address, 0, &attach_point->place);
}

static struct error *bind_filters(struct builder *builder)
{
	const struct rules *rules = builder->hooks->rules;
	const struct kernel_event *events = builder->site->events;
	if (builder->probe->form == PROBE_PAIR)
		return filter_bind_pair(rules, events, &builder->filters);
	builder->filters = (struct pair_filters){ 0 };
	return filter_bind(rules, events,
			   (struct bind_request){ &events->type, .filters = ALL_FILTERS },
			   builder->probe->form == PROBE_HIT ? &builder->filters.entry :
							       &builder->filters.pair);
}

static bool exit_reads_registers(const struct builder *builder)
{
	const struct kernel_event *exit =
		&builder->site
			 ->events[builder->probe->form == PROBE_PAIR ? PHASE_EXIT : PHASE_INSTANT];
	for (size_t i = 0; i < exit->type.field_count; i++)
		if (exit->field_fetches[i].fetch.origin == FROM_BASE)
			return true;
	return false;
}

/*
 * Attaches a program of its own to a kernel function's exit. Returns false if a kretprobe has to do
 * instead. A run that the kernel skips leaves the call's row behind, and is counted by that.
 */
static bool attach_fexit(const struct builder *shared, uint16_t type)
{
	struct hooks *hooks = shared->hooks;
	struct fexit_target target;
	if (!shared->may_use_fexit || exit_reads_registers(shared) ||
	    !fexit_target_find(hooks->kernel, shared->probe, &target))
		return false;
	struct builder builder = { .hooks = hooks,
				   .site = shared->site,
				   .probe = shared->probe,
				   .filters = shared->filters,
				   .is_after_return = true,
				   .is_fexit = true };
	struct generator *gen = &builder.gen;
	generator_init(gen, &hooks->environment);
	gen->is_quiet = true;
	scope_emit_entry(&hooks->scope, gen);
	frame_store(&gen->code, FRAME_TYPE, type);
	fexit_emit_entry_sp(gen, &target, builder.probe->address);
	frame_store(&gen->code, FRAME_STATE, R0);
	fexit_emit_result(gen, FRAME_RETURN);
	emit_exit(&builder);
	int fd = fexit_attach(gen, &target);
	generator_destroy(gen);
	close_indirect(&target.module_btf_fd);
	if (fd >= 0)
		*array_push(hooks->links.items, hooks->links.count) =
			(struct link){ fd, .is_slow = true, .refusal = &builder.site->refusal };
	return fd >= 0;
}

static void add_site(struct builder *builder)
{
	const struct probe *probe = builder->probe;
	struct kernel_event *events = builder->site->events;
	uint16_t type = hooks_add_event(builder->hooks, &events[probe->form == PROBE_PAIR]);
	for (int phase = PHASE_EXIT; probe->form == PROBE_PAIR && phase <= PHASE_COMPLETE; phase++)
		hooks_add_event(builder->hooks, &events[phase]);
	events[PHASE_ENTRY].awaits_exit =
		program_accepts_all(&builder->filters.follower) ||
		(builder->filters.follower.length == builder->filters.entry.length &&
		 builder->filters.entry.length &&
		 memcmp(builder->filters.follower.code, builder->filters.entry.code,
			builder->filters.entry.length * sizeof(struct instruction)) == 0);

	builder->is_after_return = builder->gen.lacks_result = false;
	add_attach_point(builder, type, emit_entry, probe->probe_address);
	for (size_t i = 0; i < probe->back_edges.count; i++) {
		builder->condition = probe->back_edges.items[i].condition;
		add_attach_point(builder, type, emit_way_back, probe->back_edges.items[i].address);
	}
	if (!follows_returns(builder) || attach_fexit(builder, type))
		return;
	builder->is_after_return = probe->exit_points.may_replace;
	if (builder->is_after_return)
		add_attach_point(builder, type, emit_exit, probe->probe_address);
	for (size_t i = 0; i < probe->exit_points.count; i++) {
		builder->gen.lacks_result = probe->exit_points.items[i].is_jump;
		add_attach_point(builder, type, emit_exit, probe->exit_points.items[i].address);
	}
}

static struct error *create_table(struct hooks *hooks, const struct event_site *sites, size_t count)
{
	size_t size = 0;
	for (const struct event_site *site = sites; site < sites + count; site++) {
		const struct kernel_event *entry = &site->events[PHASE_ENTRY];
		if (!site->is_selected ||
		    (probe_of(site)->form == PROBE_HIT && !probe_of(site)->back_edges.count))
			continue;
		int at = sizeof(struct call_frame);
		struct field_fetch last = { 0 };
		if (entry->type.field_count &&
		    (rules_have_filters(hooks->rules) || hooks->environment.counts))
			last = probe_keeping(entry, entry->type.field_count - 1, &at,
					     &(uint32_t){ 0 });
		size = MAX(size, at + field_fetch_room(&last) + filter_carried_room(hooks->rules));
	}
	if (size > KERNEL_RECORD_MAX / 2)
		return error_usage("a probe's fields are too large to keep until its exit; fetch "
				   "less");
	return size ? call_table_create(&hooks->calls, size) : NULL;
}

struct error *probes_attach(struct hooks *hooks, struct event_site *sites, size_t count)
{
	struct builder builder = { .hooks = hooks,
				   .may_use_fexit = !fexit_could_deadlock(sites, count) };
	struct error *err = create_table(hooks, sites, count);
	for (int in_files = 0; in_files <= 1; in_files++) {
		for (struct event_site *site = sites; site < sites + count && !err; site++) {
			if (!site->is_selected || (probe_of(site)->object != NULL) != in_files)
				continue;
			builder.site = site;
			builder.probe = probe_of(site);
			if (!builder.is_open)
				open_program(&builder);
			if (!(err = bind_filters(&builder)))
				add_site(&builder);
			pair_filters_destroy(&builder.filters);
			if (!err && builder.gen.code.count > PROGRAM_ITEMS_MAX)
				err = close_program(&builder);
		}
		struct error *closing = close_program(&builder);
		if (closing)
			error_keep(&err, closing);
	}
	return err;
}
