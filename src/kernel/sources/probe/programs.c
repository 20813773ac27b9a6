#include "kernel/sources/probe/programs.h"

#include <stdlib.h>
#include <sys/param.h>

#include "base/memory.h"
#include "bpf/blocks.h"
#include "kernel/sources/probe/call_blocks.h"
#include "kernel/sources/probe/entry_addresses.h"
#include "kernel/sources/probe/fexit.h"
#include "probe/probe_filters.h"
#include "probe/saved_call.h"

/* A program is closed once it has this many items, which is well within the reach of a jump. */
enum { PROGRAM_ITEMS_MAX = 16000 };

/* Each group of probes needs another kind of program. */
enum probe_group { GROUP_KERNEL, GROUP_KERNEL_SHARED, GROUP_FILES, GROUPS };

static enum probe_group group_of(const struct probe *probe)
{
	if (probe->object)
		return GROUP_FILES;
	return probe->shares_links ? GROUP_KERNEL_SHARED : GROUP_KERNEL;
}

/* The program that is being generated, with the attach points that it will serve. */
struct builder {
	struct generator gen;
	struct hooks *hooks;
	struct blocks blocks;
	label dispatch;
	struct attach_point *attach_points;
	size_t attach_point_count;
	bool is_open;
	bool may_use_fexit;
	enum probe_group group;	  /* the group of all the program's probes */
	struct probe_block block; /* describes the site that is being added */
};

/* Begins a program, which tests the scope, unpacks the cookie and goes to the dispatch. */
static void open_program(struct builder *builder)
{
	struct generator *gen = &builder->gen;
	struct assembly *code = &gen->code;
	generator_init(gen, &builder->hooks->config);
	gen->interruptible = gen->preemptible = builder->block.probe->object ? true : FLAG_UNKNOWN;
	gen->must_not_wake = !builder->block.probe->object;
	scope_emit_prologue(&builder->hooks->scope, gen);
	if (builder->group == GROUP_FILES) {
		asm_move(code, R1, 1);
		asm_atomic(code, BPF_ADD, AREA, offsetof(struct cpu_area, probe_traps), R1);
	}
	if (builder->group == GROUP_FILES && builder->hooks->uprobes.is_open) {
		uprobe_events_emit_cookie(&builder->hooks->uprobes, gen);
	} else {
		asm_move(code, R1, BASE);
		asm_call(code, BPF_FUNC_get_attach_cookie);
	}
	frame_store(code, FRAME_COOKIE, R0);
	asm_move(code, R1, R0);
	asm_op(code, BPF_AND, R1, UINT16_MAX);
	frame_store(code, FRAME_TYPE, R1);
	asm_op(code, BPF_RSH, R0, COOKIE_BLOCK_SHIFT);
	asm_op(code, BPF_AND, R0, UINT16_MAX);
	asm_goto(code, builder->dispatch = asm_label(code));
	builder->is_open = true;
}

/* Emits the dispatch to the blocks, and queues the program if one is open. */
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
	struct error *err = hooks_add_probes(builder->hooks, &builder->gen, hook,
					     builder->group == GROUP_KERNEL_SHARED);
	generator_destroy(&builder->gen);
	blocks_destroy(&builder->blocks);
	builder->attach_point_count = builder->is_open = 0;
	return err;
}

/* Emits a block with `emit`, and adds an attach point at `address` that runs the block. */
static void add_attach_point(struct builder *builder, uint16_t type,
			     void (*emit)(const struct probe_block *block), uint64_t address)
{
	const struct probe *probe = builder->block.probe;
	struct assembly *code = &builder->gen.code;
	struct asm_mark begun = block_begin(code);
	emit(&builder->block);
	asm_goto(code, builder->gen.done);
	uint64_t number = block_number(&builder->blocks, block_end(&builder->blocks, code, begun));
	uint64_t function = probe->object ? probe->address - address : probe->address;

	struct attach_point *attach_point =
		array_push(builder->attach_points, builder->attach_point_count);
	*attach_point = (struct attach_point){ probe->object,
					       address,
					       probe->semaphore,
					       type | number << COOKIE_BLOCK_SHIFT |
						       function << COOKIE_FUNCTION_SHIFT,
					       builder->block.is_after_return,
					       emit == emit_probe_entry,
					       &builder->block.site->why_untraceable,
					       0 };
	if (probe->object)
		object_offset_of(probe->object, address, 0, &attach_point->location);
}

static bool exit_reads_registers(const struct probe_block *block)
{
	const struct kernel_event *exit =
		&block->site->events[block->probe->form == PROBE_PAIR ? PHASE_EXIT : PHASE_INSTANT];
	for (size_t i = 0; i < exit->type.field_count; i++)
		if (exit->field_fetches[i].fetch.origin == FROM_BASE)
			return true;
	return false;
}

/*
 * Attaches an fexit program for the exit of a kernel function. Returns false if a kretprobe has to
 * do instead. If the kernel skips a run, the call's row stays behind, and the loss is counted by
 * that row.
 */
static bool attach_fexit(const struct builder *builder, uint16_t type)
{
	struct hooks *hooks = builder->hooks;
	struct probe_block block = builder->block;
	struct fexit_target target;
	if (!builder->may_use_fexit || block.probe->shares_links || exit_reads_registers(&block) ||
	    !fexit_target_find(hooks->kernel, block.probe, &target))
		return false;
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &hooks->config);
	gen.must_not_wake = true;
	block.gen = &gen;
	block.is_after_return = block.is_fexit = true;
	scope_emit_prologue(&hooks->scope, &gen);
	frame_store(&gen.code, FRAME_TYPE, type);
	fexit_emit_entry_sp(&gen, &target, block.probe->address);
	frame_store(&gen.code, FRAME_STATE, R0);
	fexit_emit_result(&gen, FRAME_RETURN);
	emit_probe_exit(&block);
	int fd = fexit_attach(&gen, &target);
	close_indirect(&target.module_btf_fd);
	if (fd >= 0)
		*array_push(hooks->links.items, hooks->links.count) =
			(struct link){ fd, .is_slow_to_close = true,
				       .why_untraceable = &block.site->why_untraceable };
	return fd >= 0;
}

static void add_site(struct builder *builder)
{
	struct probe_block *block = &builder->block;
	const struct probe *probe = block->probe;
	struct kernel_event *events = block->site->events;
	uint16_t type = hooks_add_event_type(builder->hooks, &events[probe->form == PROBE_PAIR]);
	for (int phase = PHASE_EXIT; probe->form == PROBE_PAIR && phase <= PHASE_COMPLETE; phase++)
		hooks_add_event_type(builder->hooks, &events[phase]);

	block->is_after_return = builder->gen.lacks_result = false;
	add_attach_point(builder, type, emit_probe_entry, probe->probe_address);
	for (size_t i = 0; i < probe->back_edges.count; i++) {
		block->condition = probe->back_edges.items[i].condition;
		add_attach_point(builder, type, emit_probe_back_edge,
				 probe->back_edges.items[i].address);
	}
	if (!probe_needs_exit(block) || attach_fexit(builder, type))
		return;
	block->is_after_return = probe->exit_points.uses_return_probe;
	if (block->is_after_return)
		add_attach_point(builder, type, emit_probe_exit, probe->probe_address);
	for (size_t i = 0; i < probe->exit_points.count; i++) {
		builder->gen.lacks_result = probe->exit_points.items[i].is_jump;
		add_attach_point(builder, type, emit_probe_exit,
				 probe->exit_points.items[i].address);
	}
}

/* Creates the call table, with rows that are large enough for every site, if any site needs it. */
static struct error *create_table(struct hooks *hooks, const struct event_site *sites, size_t count)
{
	size_t size = 0;
	for (const struct event_site *site = sites; site < sites + count; site++) {
		const struct kernel_event *entry = &site->events[PHASE_ENTRY];
		if (!site->is_selected ||
		    (probe_of(site)->form == PROBE_HIT && !probe_of(site)->back_edges.count))
			continue;
		int at = sizeof(struct saved_call);
		struct field_fetch last = { 0 };
		if (entry->type.field_count &&
		    (rules_have_filters(hooks->rules) || hooks->config.counts))
			last = saved_call_field(entry, entry->type.field_count - 1, &at,
						&(uint32_t){ 0 });
		size = MAX(size, at + field_fetch_slot_size(&last) +
					 filter_carried_size_max(hooks->rules));
	}
	if (size > KERNEL_RECORD_MAX / 2)
		return error_usage(
			"a probe's fields are too large to keep until its exit; fetch less");
	return size ? call_table_create(&hooks->calls, size) : NULL;
}

/* Returns how many attach points the selected sites can have in files. */
static size_t count_uprobes(const struct event_site *sites, size_t count)
{
	size_t total = 0;
	for (const struct event_site *site = sites; site < sites + count; site++) {
		const struct probe *probe = probe_of(site);
		if (site->is_selected && group_of(probe) == GROUP_FILES)
			total += 1 + probe->back_edges.count +
				 probe->exit_points.uses_return_probe + probe->exit_points.count;
	}
	return total;
}

struct error *probes_attach(struct hooks *hooks, struct event_site *sites, size_t count)
{
	struct builder builder = { .hooks = hooks,
				   .may_use_fexit = !fexit_could_deadlock(sites, count),
				   .block = { .gen = &builder.gen, .calls = &hooks->calls } };
	size_t uprobe_count = count_uprobes(sites, count);
	if (uprobe_count && hooks_confine_uprobes(hooks))
		uprobe_events_open(&hooks->uprobes, hooks->kernel, &hooks->config, uprobe_count);
	struct error *err = create_table(hooks, sites, count);
	for (builder.group = 0; builder.group < GROUPS; builder.group++) {
		for (struct event_site *site = sites; site < sites + count && !err; site++) {
			if (!site->is_selected || group_of(probe_of(site)) != builder.group)
				continue;
			builder.block.site = site;
			builder.block.probe = probe_of(site);
			if (!builder.is_open)
				open_program(&builder);
			if (!(err = probe_bind_filters(hooks->rules, site, &builder.block.filters)))
				add_site(&builder);
			pair_filters_destroy(&builder.block.filters);
			if (!err && builder.gen.code.count > PROGRAM_ITEMS_MAX)
				err = close_program(&builder);
		}
		struct error *closing = close_program(&builder);
		if (closing)
			error_keep_first(&err, closing);
	}
	return err;
}
