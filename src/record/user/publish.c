#include "record/user/publish.h"

#include <errno.h>
#include <sys/param.h>
#include <unistd.h>

#include "record/common/cpus.h"
#include "record/user/ring_sizes.h"
#include "runtime/event/context.h"
#include "runtime/shm/perf_counters.h"
#include "target/process.h"

_Static_assert((int)CONTEXT_COUNTERS_MAX == PUBLISHED_COUNTERS_MAX &&
		       (int)COUNT_KEYS_MAX == TABLE_KEYS_MAX &&
		       (int)COUNT_TEXT_MAX == TABLE_TEXT_MAX &&
		       (int)COUNT_ROWS_MAX == TABLE_ROWS_MAX &&
		       sizeof(struct count_cell) == sizeof(uint64_t[TABLE_CELL_WORDS_MAX]),
	       "the layouts that applications know have no room for more");

static void add_rule(struct text *text, const struct rule *rule, unsigned formula)
{
	struct published_rule published = {
		.names_length = rule->names.applications.length,
		.exclusions_length = rule->exclusions.applications.length,
		.level_min = rule->level_min,
		.level_max = rule->level_max,
		.node_count = rule->filter.node_count,
		.filter_length = rule->filter.text.length,
		.formula = formula,
		.stack_kinds = rule->stacks.kinds,
		.stack_by_frame_pointers = rule->stacks.by_frame_pointers,
		.stack_copy_size = rule->stacks.copy_size,
	};
	text_add(text, &published, sizeof(published));
	text_add(text, rule->filter.nodes, rule->filter.node_count * sizeof(struct expr_node));
	text_add(text, rule->filter.text.data, rule->filter.text.length);
	text_add(text, rule->names.applications.data, rule->names.applications.length);
	text_add(text, rule->exclusions.applications.data, rule->exclusions.applications.length);
	while (text->length % 8)
		text_putc(text, '\0');
}

static struct table_shape shape_table(const struct count_spec *counting)
{
	uint32_t max_rows = counting->key_count ? counting->max_rows : 0;
	return (struct table_shape){
		counting->formulas[FORMULA_SUM].text ? sizeof(struct count_cell) / 8 : 1, max_rows,
		counting->key_count, counting->formulas[FORMULA_HIST].text ? bin_limit(max_rows) : 0
	};
}

struct error *recorder_desc_set_rules(struct recorder_desc *desc, const struct rules *rules)
{
	scoped_text struct text text = { 0 };
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		if (rule->names.applications.length)
			add_rule(&text, rule, 0);
	for (unsigned i = 0; i < COUNT_FORMULAS; i++)
		if (rules->counting.formulas[i].text)
			add_rule(&text,
				 &(struct rule){ .filter = rules->counting.formulas[i].parsed },
				 i + 1);
	if (text.length > PUBLISHED_RULES_MAX)
		return error_usage("the rules take %zu bytes, and the limit is %d; use wildcards",
				   text.length, PUBLISHED_RULES_MAX);
	memcpy(desc->rules, text_string(&text), text.length);
	desc->rules_size = text.length;
	desc->rules_revision++;
	return NULL;
}

static struct error *set_counters(struct recorder_desc *desc, const struct extra_contexts *later)
{
	for (const struct counter_context *counter = later->counters;
	     counter < later->counters + later->counter_count; counter++) {
		const struct perf_event_spec *event = &counter->event;
		if (event->config[1] || event->config[2])
			return error_usage("a thread's counter has only one word of configuration, "
					   "and '%s' needs more",
					   counter->name);
		struct perf_event_attr attributes = perf_event_spec_attributes(event);
		attributes.exclude_kernel = geteuid() != 0;
		bool is_accounted = perf_counter_is_accounted(event->type, event->config[0]);
		scoped_fd int fd = is_accounted ? -1 : perf_open(&attributes, 0, -1);
		if (fd < 0 && !is_accounted)
			return perf_open_error(event, counter->name, errno);
		desc->counters[desc->counter_count++] =
			(struct published_counter){ event->type, event->config[0] };
	}
	return NULL;
}

void recorder_desc_set_scope(struct recorder_desc *desc, const struct process_tracker *tracker)
{
	const struct published_list *list = process_tracker_list(tracker);
	memcpy(desc->processes, list->processes, list->count * sizeof(*list->processes));
	desc->process_count = list->count;
	desc->cgroup_ns = list->cgroup_ns;
	const char *cgroup = process_tracker_cgroup(tracker)->line;
	if (cgroup)
		memcpy(desc->cgroup, cgroup, strlen(cgroup) + 1);
}

struct error *recorder_desc_init(struct recorder_desc *desc, const struct recording *recording,
				 const struct recorder_options *options, uint64_t room)
{
	const struct recorder_config *config = &recording->config;
	static const enum published_scope scopes[] = {
		[SCOPE_COMMAND] = PUBLISHED_COMMAND,
		[SCOPE_PIDS] = PUBLISHED_TREE,
		[SCOPE_CGROUP] = PUBLISHED_CGROUP,
		[SCOPE_ALL] = PUBLISHED_ALL,
	};
	desc->recorder_id = config->id;
	desc->lineage = config->lineage;
	desc->scope = scopes[config->scope];
	desc->delivery = config->overwrites ? DELIVERY_OVERWRITE : DELIVERY_STREAM;
	desc->clock = recording->timebase.uses_counter ? RECORD_CLOCK_CYCLES :
							 RECORD_CLOCK_MONOTONIC;
	desc->block_ns = options->block_ns;
	desc->replaces = options->replaces;
	desc->contexts = options->contexts.set & CONTEXTS_OF_APPLICATIONS & ~CONTEXTS_DEFAULT;
	desc->named_contexts = rules_used_contexts(&options->rules);
	// The command's processes all descend from us, even those that have cleared their
	// environment.
	struct process self;
	if (options->scope.kind == SCOPE_COMMAND && process_read(getpid(), &self))
		desc->processes[desc->process_count++] = self.published;

	const struct extra_contexts *later = &options->contexts.extra[DOMAIN_APPLICATIONS];
	struct error *err = recorder_desc_set_rules(desc, &options->rules);
	if (!err)
		err = set_counters(desc, later);
	room = MIN(room, scope_measure_room(&options->scope));
	if (!err)
		err = geometry_plan(&desc->geometry, &options->scope.cpus, options->buffer_size,
				    room);
	if (!err)
		geometry_fit_scope(&desc->geometry, options, room);
	desc->version = desc->geometry.small_ring_shift ? LAYOUT_WITH_SMALL_RINGS : LAYOUT_VERSION;
	if (options->rules.mode == RECORDER_NOTIFIES)
		desc->delivery = DELIVERY_WAKE_PER_EVENT;
	if (options->rules.mode == RECORDER_COUNTS)
		desc->geometry.table = shape_table(&options->rules.counting);
	desc->geometry.has_stacks = later->stacks != 0;
	desc->geometry.has_mappings = later->stacks || options->patched ||
				      options->scope.preload.preloads & 1 << PRELOAD_FUNCTIONS;
	return err;
}
