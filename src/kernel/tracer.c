#include "kernel/tracer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/descriptors.h"
#include "base/memory.h"
#include "bpf/loader.h"
#include "bpf/stacks.h"
#include "kernel/attach/context_fetch.h"
#include "kernel/attach/detach_process.h"
#include "kernel/attach/extra_contexts.h"
#include "kernel/attach/task_fetch.h"
#include "kernel/sources/block_layer.h"

/* These contexts are in every record's header, so they need no slot. */
#define CONTEXTS_IN_HEADER (CONTEXTS_DEFAULT | CONTEXT_BIT(CONTEXT_PROCNAME))

static struct error *prepare_config(struct tracer *tracer)
{
	const struct tracer_options *options = &tracer->options;
	struct program_config *config = &tracer->hooks.config;
	*config = (struct program_config){
		.memory = &tracer->memory,
		.offsets = &options->catalog->kernel.offsets,
		.writer.finish = task_finish_writer,
		.counts = options->rules->mode == RECORDER_COUNTS ? &tracer->counts : NULL,
		.overwrites = options->overwrites,
		.wake_per_event = options->rules->mode == RECORDER_NOTIFIES,
		.recorded_contexts = options->contexts->set & CONTEXTS_OF_KERNEL &
				     ~CONTEXTS_IN_HEADER,
	};
	struct error *err = NULL;
	uint64_t used = config->recorded_contexts | CONTEXTS_IN_HEADER |
			rules_used_contexts(options->rules);
	for (used &= CONTEXTS_OF_KERNEL; used && !err;) {
		enum context context = contexts_take(&used);
		err = context_describe(&options->catalog->kernel, context,
				       &config->contexts[context]);
	}
	return err ? err :
		     extra_contexts_prepare(&tracer->hooks,
					    &options->contexts->extra[DOMAIN_KERNEL]);
}

static struct error *prepare_counts(struct count_tables *tables, const struct event_sites *sites)
{
	struct error *err = NULL;
	for (const struct event_site *site = sites->items; site < sites->items + sites->count;
	     site++)
		for (int phase = 0; phase < PHASES && site->is_selected && !err; phase++)
			err = site->events[phase].type.name ?
				      count_tables_add_event(tables, &site->events[phase]) :
				      NULL;
	return err ? err : count_tables_create(tables);
}

/*
 * Attaches the program that passes the scope on to new tasks, and then marks the tasks that exist.
 * tracer_missed_tasks() relies on that program being the first hook.
 */
static struct error *prepare_scope(struct hooks *hooks, const struct scope_request *request)
{
	struct error *err = scope_init(&hooks->scope, hooks->kernel, &hooks->config, request);
	if (err)
		return err;
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &hooks->config);
	scope_emit_inheritance(&hooks->scope, &gen);
	err = hooks_add_raw_tracepoint(hooks, &gen, "task_newtask",
				       (struct hook){ .title = "new tasks",
						      .records_nothing = true });
	if (!err)
		err = hooks_attach(hooks);
	return err ? err : scope_seed(&hooks->scope);
}

static struct error *attach_sources(struct hooks *hooks, struct event_sites *sites)
{
	struct error *err = NULL;
	for (size_t first = 0, end = 0; first < sites->count && !err; first = end) {
		const struct kernel_source *source = sites->items[first].source;
		bool any = false;
		for (; end < sites->count && sites->items[end].source == source; end++)
			any |= sites->items[end].is_selected;
		err = any ? source->attach(hooks, &sites->items[first], end - first) : NULL;
	}
	err = err ? err : hooks_attach(hooks);
	return err && err->code == EMFILE ?
		       error_advise(err,
				    "raise the hard limit of 'ulimit -n', or select fewer events") :
		       err;
}

struct error *tracer_follow_new_tasks(struct tracer *tracer)
{
	scope_forget_command(&tracer->hooks.scope);
	return confinement_update(&tracer->confinement);
}

uint64_t tracer_sweep_calls(struct tracer *tracer)
{
	size_t count = 0;
	scoped_free struct call_key *keys =
		tracer->hooks.calls.fd < 0 ? NULL : call_table_list(&tracer->hooks.calls, &count);
	struct map threads = { 0 }, processes = { 0 };
	struct error *err = count ? scope_list(&tracer->hooks.scope, &threads, &processes) : NULL;
	uint64_t missed =
		count && !err ? call_table_sweep(&tracer->hooks.calls, keys, count, &threads) : 0;
	error_destroy(err);
	map_destroy(&threads, NULL);
	map_destroy(&processes, NULL);
	return missed;
}

struct error *tracer_init(struct tracer *tracer, const struct tracer_options *options,
			  void (*warn)(struct error *warning))
{
	*tracer = (struct tracer){
		.options = *options,
		.hooks = { &options->catalog->kernel, options->rules, .scope.task_list_fd = -1,
			   .calls.fd = -1, .statedump_fd = -1 },
	};
	count_tables_init(&tracer->counts, &options->rules->counting);
	tracer->hooks.tasks_can_leave =
		options->scope.cgroup_path ||
		memchr(options->geometry.cpus, CPU_EXCLUDED, options->geometry.cpu_count);
	// Each tracepoint takes two descriptors.
	descriptors_raise_limit();
	scoped_fd UNUSED int pause_fd = detach_processes_pause(options->catalog->kernel.tracefs_fd);

	size_t stacks_size = 0;
	for (size_t i = 0; i < options->catalog->sites.count; i++)
		stacks_size = MAX(stacks_size,
				  stacks_size_max(options->catalog->sites.items[i].events->stacks));
	struct error *err = kernel_memory_init(&tracer->memory, &options->geometry, stacks_size);
	if (!err)
		err = prepare_config(tracer);
	if (!err && tracer->hooks.config.counts)
		err = prepare_counts(&tracer->counts, &options->catalog->sites);
	if (!err)
		err = prepare_scope(&tracer->hooks, &options->scope);
	if (!err)
		err = attach_sources(&tracer->hooks, &options->catalog->sites);
	if (!err)
		err = confinement_init(&tracer->confinement, &tracer->hooks);
	return err ? err : kernel_catalog_drop_untraceable(options->catalog, false, warn);
}

void tracer_destroy(struct tracer *tracer)
{
	confinement_destroy(&tracer->confinement);
	hooks_detach(&tracer->hooks);
	scope_destroy(&tracer->hooks.scope);
	close_indirect(&tracer->hooks.statedump_fd);
	free(tracer->hooks.events);
	count_tables_destroy(&tracer->counts);
	kernel_memory_destroy(&tracer->memory);
}

/*
 * Appends the record that begins or ends the state dump, unless `type` is 0. The record belongs to
 * no task, so its contexts are zeros.
 */
static void add_statedump_bound(const struct tracer *tracer, uint16_t type, struct text *state)
{
	size_t size = kernel_record_fields_at(&tracer->hooks.config);
	struct kernel_record *record = memset(text_reserve(state, size), 0, size);
	*record = (struct kernel_record){ .type = type, .words = size / 8 };
	state->length += type ? size : 0;
}

struct error *tracer_dump_state(const struct tracer *tracer, struct text *state)
{
	const struct hooks *hooks = &tracer->hooks;
	add_statedump_bound(tracer, hooks->statedump_bounds[0], state);
	struct error *err = hooks->statedump_fd < 0 ? NULL :
						      program_iterate(hooks->statedump_fd, state);
	if (hooks->block_device_type)
		block_dump_devices(hooks->block_device_type,
				   kernel_record_fields_at(&hooks->config), state);
	add_statedump_bound(tracer, hooks->statedump_bounds[1], state);
	return err;
}

struct error *tracer_begin(struct tracer *tracer, pid_t command, struct text *state,
			   struct scope_bit *thread_bit)
{
	if (!command) {
		struct error *err = confinement_begin(&tracer->confinement);
		if (err)
			return err;
		// Tracing starts first, so that a new task is in the dump or has its own event.
		tracer_set_enabled(tracer, !tracer->options.starts_paused);
		return tracer_dump_state(tracer, state);
	}
	struct error *err = scope_find_bit(&tracer->hooks.scope, command, thread_bit);
	if (err)
		return err;
	// The command is in scope while it gets the uprobes and during the dump, and then not again
	// until it is about to exec.
	atomic_fetch_or(thread_bit->word, thread_bit->bit);
	err = confinement_begin(&tracer->confinement);
	if (!err)
		err = tracer_dump_state(tracer, state);
	atomic_fetch_and(thread_bit->word, ~thread_bit->bit);
	scope_announce_command(&tracer->hooks.scope, *thread_bit);
	tracer_set_enabled(tracer, !tracer->options.starts_paused);
	return err;
}

void tracer_set_enabled(struct tracer *tracer, bool on)
{
	// Probed calls may have returned unseen during the pause, so the table is emptied.
	size_t count = 0;
	scoped_free struct call_key *keys = on && tracer->hooks.calls.fd >= 0 ?
						    call_table_list(&tracer->hooks.calls, &count) :
						    NULL;
	if (count)
		call_table_sweep(&tracer->hooks.calls, keys, count, &(struct map){ 0 });
	kernel_memory_set_enabled(&tracer->memory, &tracer->options.geometry, on);
}

uint64_t tracer_take_misses(struct tracer *tracer)
{
	uint64_t before = tracer->misses;
	tracer->misses = hooks_count_misses(&tracer->hooks);
	return tracer->misses - before;
}

bool tracer_missed_tasks(const struct tracer *tracer)
{
	return program_misses(tracer->hooks.items->program_fd);
}
