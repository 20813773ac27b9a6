#include "analysis/common/type_info.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "analysis/common/probed_calls.h"
#include "base/nearest_name.h"
#include "binary/demangle.h"
#include "event/lttng_helper_events.h"

const char *const pair_kind_names[] = { "span", "syscall", "function", "events", "function" };

#define WAKEUP_FIELDS                                                                \
	{                                                                            \
		"tid", "comm", "prio", [SCHED_FIELD_TARGET_CPU] = "target_cpu",      \
				       [SCHED_FIELD_WAKE_SOURCE] = WAKE_SOURCE_FIELD \
	}

/* The kernel events that the analysis interprets, with their fields' names by enum sched_field. */
static const struct {
	const char *pattern;
	enum event_kind kind;
	const char *sched_fields[SCHED_FIELDS];
} known_events[] = {
	{ "sched_switch",
	  EVENT_KIND_SWITCH,
	  { "prev_tid", "prev_comm", "prev_prio", NULL, "prev_state", NULL, "next_tid", "next_comm",
	    "next_prio" } },
	{ "sched_waking", EVENT_KIND_WAKING, WAKEUP_FIELDS },
	{ "sched_wakeup", EVENT_KIND_WAKEUP, WAKEUP_FIELDS },
	{ "sched_wakeup_new", EVENT_KIND_WAKEUP_NEW, WAKEUP_FIELDS },
	{ "sched_process_fork",
	  EVENT_KIND_FORK,
	  { "child_tid", "child_comm", NULL, "child_pid", [SCHED_FIELD_PARENT_TID] = "parent_tid",
	    [SCHED_FIELD_PARENT_PID] = "parent_pid" } },
	{ "sched_process_exec", EVENT_KIND_EXEC, { "tid", "filename" } },
	{ "sched_process_exit", EVENT_KIND_EXIT, { "tid" } },
	{ "lttng_statedump_process_state",
	  EVENT_KIND_STATEDUMP,
	  { "tid", "name", NULL, "pid", "status" } },
	{ "irq_handler_entry", EVENT_KIND_INTERRUPT_ENTRY, { [SCHED_FIELD_COMM] = "name" } },
	{ "irq_handler_exit", EVENT_KIND_INTERRUPT_EXIT, { 0 } },
	{ "*softirq_entry", EVENT_KIND_INTERRUPT_ENTRY, { [SCHED_FIELD_VECTOR] = "vec" } },
	{ "*softirq_exit", EVENT_KIND_INTERRUPT_EXIT, { 0 } },
	{ "x86_irq_vectors_*_entry", EVENT_KIND_INTERRUPT_ENTRY, { 0 } },
	{ "x86_irq_vectors_*_exit", EVENT_KIND_INTERRUPT_EXIT, { 0 } },
	{ "timer_hrtimer_expire_entry", EVENT_KIND_INTERRUPT_ENTRY, { 0 } },
	{ "timer_hrtimer_expire_exit", EVENT_KIND_INTERRUPT_EXIT, { 0 } },
	{ "timer_expire_entry", EVENT_KIND_INTERRUPT_ENTRY, { 0 } },
	{ "timer_expire_exit", EVENT_KIND_INTERRUPT_EXIT, { 0 } },
	{ "sample", EVENT_KIND_SAMPLE, { 0 } },
};

static int find_field(const struct event_type *type, const char *name)
{
	for (size_t i = 0; name && i < type->field_count; i++)
		if (strcmp(type->fields[i].name, name) == 0)
			return (int)i;
	return -1;
}

/*
 * Returns the index of the field `name` if it is text or a number, as `is_text` asks, or else -1.
 */
static int find_typed(const struct event_type *type, const char *name, bool is_text)
{
	int index = find_field(type, name);
	enum field_shape shape = index < 0 ? SHAPE_MISSING : type->fields[index].type.shape;
	return (is_text ? shape == SHAPE_STRING || shape == SHAPE_TEXT : shape == SHAPE_NUMBER) ?
		       index :
		       -1;
}

static void find_event_kind(struct type_info *info, const struct event_type *type)
{
	info->is_sched_or_statedump = text_has_prefix(type->name, "sched_") ||
				      text_has_prefix(type->name, "lttng_statedump_");
	size_t i = 0;
	while (i < COUNT_OF(known_events) && fnmatch(known_events[i].pattern, type->name, 0) != 0)
		i++;
	if (i == COUNT_OF(known_events))
		return;
	for (int field = 0; field < SCHED_FIELDS; field++) {
		const char *name = known_events[i].sched_fields[field];
		info->sched_fields[field] = find_typed(
			type, name, field == SCHED_FIELD_COMM || field == SCHED_FIELD_NEXT_COMM);
		if (name && info->sched_fields[field] < 0 &&
		    (field == SCHED_FIELD_TID || field == SCHED_FIELD_NEXT_TID))
			return;
	}
	info->kind = known_events[i].kind;
	info->interrupt = strstr(type->name, "timer") ? WAKE_TIMER : WAKE_INTERRUPT;
}

bool release_has_old_states(const char *release)
{
	char *rest;
	unsigned long major = strtoul(release, &rest, 10);
	return *rest == '.' && (major < 4 || (major == 4 && strtoul(rest + 1, NULL, 10) < 14));
}

int64_t switch_state(const struct type_info *info, const struct event *event)
{
	// Kernels before 4.14 reported the task's own state bits, and marked a preemption with a
	// bit above all of those.
	enum { ASLEEP = 1, REPORTED = 0x3f, OLD_DEAD = 0x40, DEAD = 0x10 };
	int64_t state = sched_field_number(info, event, SCHED_FIELD_STATE, ASLEEP);
	if (info->has_old_states && state & OLD_DEAD)
		return DEAD;
	int64_t asleep = state & (info->has_old_states ? REPORTED : STATES_ASLEEP);
	return asleep || !state ? asleep : STATE_PREEMPTED;
}

static struct pair_type *find_pair(struct type_infos *infos, const char *name, enum pair_kind kind)
{
	struct pair_type *pair = string_map_get(&infos->by_name, tagged_key(name, kind));
	if (pair)
		return pair;
	pair = xcalloc(1, sizeof(*pair));
	*pair = (struct pair_type){ xstrdup(name), kind, .index = infos->pair_count };
	string_map_put(&infos->by_name, tagged_key(name, kind), pair);
	return *array_push(infos->pairs, infos->pair_count) = pair;
}

const char *pair_syscall_name(const struct pair_type *pair)
{
	const char *prefix = strstr(pair->name, "syscall_");
	return prefix ? prefix + strlen("syscall_") : pair->name;
}

static void find_result(struct type_info *info, const struct event_type *type)
{
	int index = find_field(type, "ret");
	const struct field_type *ret = index < 0 ? NULL : &type->fields[index].type;
	// A floating-point result never shows a failure.
	bool is_integer = ret && ret->shape == SHAPE_NUMBER && ret->style != STYLE_FLOAT;
	info->ret = is_integer ? index : -1;
	if (!is_integer)
		info->ret_form = ret && ret->shape == SHAPE_MISSING ? RET_UNREADABLE : RET_UNSIGNED;
	else if (type->selectors && !text_has_prefix(type->selectors, "syscall:") &&
		 !text_has_prefix(type->selectors, "kernel:") && ret->style == STYLE_HEX &&
		 ret->size == sizeof(uint64_t))
		info->ret_form = RET_UNTYPED;
	else
		info->ret_form = ret->is_signed ? RET_SIGNED : RET_UNSIGNED;
}

struct pair_type *type_infos_find_function(struct type_infos *infos, const struct event *event)
{
	uint64_t address = event->values[0].number;
	const struct code_name *code = reader_code_name(infos->reader, event, address);
	uint64_t key = code ? ~(uintptr_t)code : address;
	struct pair_type *pair = map_get(&infos->functions, key);
	if (pair)
		return pair;
	bool is_named = code && *code->function;
	scoped_free char *name =
		is_named && !infos->keeps_mangling ? demangle(code->function, false) : NULL;
	if (!name)
		name = is_named ? xstrdup(code->function) :
		       code	? xasprintf("%s+0x%" PRIx64, basename(code->object), code->offset) :
				  xasprintf("0x%" PRIx64, address);
	// If the function also had a probe, the two kinds of call must not be added up.
	if (string_map_get(&infos->by_name, tagged_key(name, PAIR_FUNCTION))) {
		scoped_free char *plain = name;
		name = xasprintf("%s (instrumented)", plain);
	}
	map_put(&infos->functions, key, pair = find_pair(infos, name, PAIR_INSTRUMENTED));
	return pair;
}

static void classify_instrumented(struct type_infos *infos, struct type_info *info,
				  enum phase phase)
{
	struct pair_type *pair = find_pair(infos, "instrumented functions", PAIR_INSTRUMENTED);
	*(phase == PHASE_ENTRY ? &info->begins : &info->ends) = pair;
	pair->has_exits |= phase == PHASE_EXIT;
}

/* Fills in `info` if `type` is the entry or exit of a span, a system call or a probed function. */
static void classify_pair_event(struct type_infos *infos, struct type_info *info,
				const struct event_type *type)
{
	static const struct {
		const char *name;
		enum event_kind kind;
	} never_returning[] = { { "exit", EVENT_KIND_EXIT_CALL },
				{ "exit_group", EVENT_KIND_EXIT_GROUP_CALL },
				{ "rt_sigreturn", EVENT_KIND_NONE },
				{ "sigreturn", EVENT_KIND_NONE } };
	bool is_syscall = type->selectors && text_has_prefix(type->selectors, "syscall:");
	if (!type->phase || (type->selectors && !is_syscall && !type_is_call(type)))
		return;
	scoped_free char *name = event_type_phase_name(type, PHASE_INSTANT);
	struct pair_type *pair = find_pair(infos, name,
					   is_syscall	   ? PAIR_SYSCALL :
					   type->selectors ? PAIR_FUNCTION :
							     PAIR_SPAN);
	for (size_t i = 0; is_syscall && i < COUNT_OF(never_returning); i++) {
		if (strcmp(pair_syscall_name(pair), never_returning[i].name) == 0) {
			info->kind = never_returning[i].kind;
			return;
		}
	}
	if (type->phase == PHASE_ENTRY) {
		info->begins = pair;
		return;
	}
	info->duration = find_typed(type, "duration", false);
	if (pair->kind == PAIR_FUNCTION && info->duration < 0)
		return;
	info->ends = pair;
	pair->has_exits = true;
	infos->has_syscalls |= is_syscall;
	find_result(info, type);
}

static struct error *find_key(const struct event_type *type, const char *key, int *ret)
{
	*ret = find_field(type, key);
	if (!key || *ret >= 0)
		return NULL;
	struct nearest_name nearest = { .typed = key };
	for (size_t i = 0; i < type->field_count; i++)
		nearest_consider(&nearest, type->fields[i].name);
	return nearest_advise(&nearest,
			      error_usage("--key: '%s' has no field '%s'", type->name, key),
			      "'weft view' shows its fields");
}

bool custom_pair_name_matches(const char *name, const struct event_type *type)
{
	// A kernel event may be named as in a selector, with the prefix "kernel:".
	return strcmp(type->name, name) == 0 ||
	       (type->selectors && text_has_prefix(name, "kernel:") &&
		strcmp(type->name, name + strlen("kernel:")) == 0);
}

/* Makes the event types called `name` the start, or with `is_end` the end, of a custom pair. */
static struct error *assign_custom_event(struct type_infos *infos, const struct reader *reader,
					 struct pair_type *pair, const char *name, const char *key,
					 bool is_end)
{
	size_t count, found = 0;
	const struct event_type *const *types = reader_types(reader, &count);
	struct nearest_name nearest = { .typed = name };
	for (size_t i = 0; i < count; i++) {
		nearest_consider(&nearest, types[i]->name);
		if (!custom_pair_name_matches(name, types[i]))
			continue;
		struct type_info *info = &infos->of_type[i];
		struct pair_type **phase = is_end ? &info->ends : &info->begins;
		if (*phase || types[i]->phase)
			return error_usage("--pair: '%s' is half of a pair already", name);
		*phase = pair;
		found++;
		if (is_end)
			find_result(info, types[i]);
		struct error *err =
			find_key(types[i], key, is_end ? &info->end_key : &info->begin_key);
		if (err)
			return err;
	}
	// An end event that never occurred may be missing from the metadata, which is no error.
	return found || is_end ?
		       NULL :
		       nearest_advise(&nearest,
				      error_usage("--pair: the trace has no event '%s'", name),
				      "'weft report' lists the trace's events");
}

static struct error *add_custom_pairs(struct type_infos *infos, const struct reader *reader,
				      const struct custom_pairs *custom_pairs)
{
	struct error *err = NULL;
	for (size_t i = 0; i < custom_pairs->count && !err; i++) {
		const struct custom_pair *custom = &custom_pairs->items[i];
		const char *key = custom->key ? custom->key : custom_pairs->key;
		scoped_free char *name = xasprintf("%s,%s", custom->start, custom->end);
		struct pair_type *pair = find_pair(infos, name, PAIR_CUSTOM);
		pair->has_exits = true;
		pair->has_key = key;
		if (!(err = assign_custom_event(infos, reader, pair, custom->start, key, false)))
			err = assign_custom_event(infos, reader, pair, custom->end, key, true);
	}
	return err;
}

struct error *type_infos_init(struct type_infos *infos, const struct reader *reader,
			      const struct custom_pairs *custom_pairs, bool keeps_mangling)
{
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	*infos = (struct type_infos){ reader, keeps_mangling,
				      .of_type = xcalloc(count, sizeof(struct type_info)) };
	struct recordings *recordings = &infos->recordings;
	recordings_init(recordings, reader);
	for (size_t i = 0; i < count; i++) {
		struct type_info *info = &infos->of_type[i];
		info->duration = info->ret = -1;
		classify_pair_event(infos, info, types[i]);
		if (function_event_phase(types[i]))
			classify_instrumented(infos, info, function_event_phase(types[i]));
		// A probed function may have the name of a kernel event, such as "sample".
		if (types[i]->selectors && !types[i]->phase && !type_is_user_probe(types[i]))
			find_event_kind(info, types[i]);
		info->has_old_states = release_has_old_states(
			recordings->items[recordings->of_type[i]].kernel_release);
		infos->has_switches |= info->kind == EVENT_KIND_SWITCH;
	}
	// Entries whose exits were not recorded would stay open for ever, so they begin no pair.
	// System calls are the exception: an exit is declared only when it first occurs, and every
	// call of that name may be stuck.
	for (size_t i = 0; i < count; i++)
		if (infos->of_type[i].begins && !infos->of_type[i].begins->has_exits &&
		    infos->of_type[i].begins->kind != PAIR_SYSCALL)
			infos->of_type[i].begins = NULL;
	return add_custom_pairs(infos, reader, custom_pairs);
}

void type_infos_destroy(struct type_infos *infos)
{
	for (size_t i = 0; i < infos->pair_count; i++) {
		free(infos->pairs[i]->name);
		free(infos->pairs[i]);
	}
	free(infos->pairs);
	string_map_destroy(&infos->by_name, NULL);
	map_destroy(&infos->functions, NULL);
	free(infos->of_type);
	recordings_destroy(&infos->recordings);
}
