#include "kernel/tracer.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "base/memory.h"
#include "bpf/loader.h"
#include "kernel/task.h"

enum { WARNINGS_MAX = 10 };

/* A record's header has these. */
#define CONTEXTS_IN_HEADER (CONTEXTS_DEFAULT | CONTEXT_BIT(CONTEXT_PROCNAME))

static struct error *prepare_environment(struct tracer *tracer)
{
	const struct tracer_options *options = &tracer->options;
	struct environment *environment = &tracer->hooks.environment;
	*environment = (struct environment){
		.memory = &tracer->memory,
		.members = &options->catalog->kernel.members,
		.writer.finish = task_finish_writer,
		.carried = options->contexts & CONTEXTS_OF_KERNEL & ~CONTEXTS_IN_HEADER,
	};
	struct error *err = NULL;
	uint64_t used = environment->carried | CONTEXTS_IN_HEADER | rules_contexts(options->rules);
	for (used &= CONTEXTS_OF_KERNEL; used && !err;) {
		enum context context = contexts_take(&used);
		err = context_describe(&options->catalog->kernel, context,
				       &environment->contexts[context]);
	}
	return err;
}

/* Its program is the first hook. */
static struct error *prepare_scope(struct hooks *hooks, const struct scope_request *request)
{
	struct error *err = scope_init(&hooks->scope, hooks->kernel, &hooks->environment, request);
	if (err)
		return err;
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &hooks->environment);
	scope_emit_inheritance(&hooks->scope, &gen);
	err = hooks_add_typed(hooks, &gen, "task_newtask", (struct hook){ .title = "new tasks" });
	if (!err)
		err = hooks_attach(hooks);
	return err ? err : scope_seed(&hooks->scope);
}

static struct error *attach_sources(struct hooks *hooks, struct points *points)
{
	struct error *err = NULL;
	for (size_t first = 0, end = 0; first < points->count && !err; first = end) {
		const struct source *source = points->items[first].source;
		bool any = false;
		for (; end < points->count && points->items[end].source == source; end++)
			any |= points->items[end].is_selected;
		err = any ? source->attach(hooks, &points->items[first], end - first) : NULL;
	}
	err = err ? err : hooks_attach(hooks);
	return err && err->code == EMFILE ? error_advise(err, "raise the hard limit of 'ulimit "
							      "-n', or select fewer events") :
					    err;
}

static struct error *review_refusals(const struct points *points,
				     void (*warn)(struct error *warning))
{
	size_t count = 0;
	for (const struct point *point = points->items; point < points->items + points->count;
	     point++) {
		if (!point->is_selected || !point->refusal)
			continue;
		struct error *err =
			error_new("cannot trace '%s': %s", point_type(point)->name, point->refusal);
		if (point->is_named)
			return err;
		if (++count <= WARNINGS_MAX)
			warn(err);
		else
			error_destroy(err);
	}
	if (count > WARNINGS_MAX)
		warn(error_new("%zu more events cannot be traced", count - WARNINGS_MAX));
	return NULL;
}

struct error *tracer_init(struct tracer *tracer, const struct tracer_options *options,
			  void (*warn)(struct error *warning))
{
	*tracer = (struct tracer){
		.options = *options,
		.hooks = { &options->catalog->kernel, options->rules, .scope.census_fd = -1,
			   .statedump_fd = -1 },
	};
	tracer->hooks.is_leavable =
		options->scope.cgroup_path ||
		memchr(options->geometry.cpus, CPU_EXCLUDED, options->geometry.cpu_count);
	// Each tracepoint takes two descriptors.
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });

	struct error *err = kernel_memory_init(&tracer->memory, &options->geometry);
	if (!err)
		err = prepare_environment(tracer);
	if (!err)
		err = prepare_scope(&tracer->hooks, &options->scope);
	if (!err)
		err = attach_sources(&tracer->hooks, &options->catalog->points);
	return err ? err : review_refusals(&options->catalog->points, warn);
}

void tracer_destroy(struct tracer *tracer)
{
	hooks_detach(&tracer->hooks);
	scope_destroy(&tracer->hooks.scope);
	close_indirect(&tracer->hooks.statedump_fd);
	free(tracer->hooks.events);
	kernel_memory_destroy(&tracer->memory);
}

/* It is of no task, so its contexts are zeros. */
static void add_bound(const struct tracer *tracer, uint16_t type, struct text *state)
{
	size_t size = environment_fields_at(&tracer->hooks.environment);
	struct kernel_record *record = memset(text_room(state, size), 0, size);
	*record = (struct kernel_record){ .type = type, .words = size / 8 };
	state->length += type ? size : 0;
}

static struct error *dump_state(const struct tracer *tracer, struct text *state)
{
	const struct hooks *hooks = &tracer->hooks;
	add_bound(tracer, hooks->statedump_bounds[0], state);
	struct error *err = hooks->statedump_fd < 0 ? NULL :
						      program_iterate(hooks->statedump_fd, state);
	add_bound(tracer, hooks->statedump_bounds[1], state);
	return err;
}

struct error *tracer_begin(struct tracer *tracer, pid_t command, struct text *state,
			   struct gate *gate)
{
	if (!command) {
		// First, so that no task can begin unseen by both.
		kernel_memory_switch(&tracer->memory, &tracer->options.geometry, true);
		return dump_state(tracer, state);
	}
	struct error *err = scope_find_gate(&tracer->hooks.scope, command, gate);
	if (err)
		return err;
	atomic_fetch_or(gate->word, gate->bit);
	err = dump_state(tracer, state);
	atomic_fetch_and(gate->word, ~gate->bit);
	kernel_memory_switch(&tracer->memory, &tracer->options.geometry, true);
	return err;
}

void tracer_end(struct tracer *tracer)
{
	kernel_memory_switch(&tracer->memory, &tracer->options.geometry, false);
}

uint64_t tracer_take_misses(struct tracer *tracer)
{
	uint64_t before = tracer->misses;
	tracer->misses = 0;
	for (size_t i = 1; i < tracer->hooks.count; i++)
		tracer->misses += program_misses(tracer->hooks.items[i].program_fd);
	return tracer->misses - before;
}

bool tracer_missed_tasks(const struct tracer *tracer)
{
	return program_misses(tracer->hooks.items->program_fd);
}
