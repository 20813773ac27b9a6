#include "analysis/common/type_info.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <stdlib.h>

#include "analysis/common/probed_calls.h"
#include "base/nearest_name.h"
#include "binary/demangle.h"
#include "event/lttng_helper_events.h"

const char *const pair_kind_names[] = { "span", "syscall", "function", "events", "function" };

#define OF_WAKING                                                             \
	{                                                                     \
		"tid", "comm", "prio", [SLOT_TARGET_CPU] = "target_cpu",      \
				       [SLOT_WAKE_SOURCE] = WAKE_SOURCE_FIELD \
	}

static const struct {
	const char *pattern;
	enum sense sense;
	const char *slots[SLOTS];
} senses[] = {
	{ "sched_switch",
	  SENSE_SWITCH,
	  { "prev_tid", "prev_comm", "prev_prio", NULL, "prev_state", NULL, "next_tid", "next_comm",
	    "next_prio" } },
	{ "sched_waking", SENSE_WAKING, OF_WAKING },
	{ "sched_wakeup", SENSE_WOKEN, OF_WAKING },
	{ "sched_wakeup_new", SENSE_WOKEN_NEW, OF_WAKING },
	{ "sched_process_fork",
	  SENSE_FORK,
	  { "child_tid", "child_comm", NULL,
	    "child_pid", [SLOT_PARENT_TID] = "parent_tid", [SLOT_PARENT_PID] = "parent_pid" } },
	{ "sched_process_exec", SENSE_EXEC, { "tid", "filename" } },
	{ "sched_process_exit", SENSE_EXIT, { "tid" } },
	{ "lttng_statedump_process_state", SENSE_ALIVE, { "tid", "name", NULL, "pid", "status" } },
	{ "irq_handler_entry", SENSE_INTERRUPT, { [SLOT_COMM] = "name" } },
	{ "irq_handler_exit", SENSE_INTERRUPT_OVER, { 0 } },
	{ "*softirq_entry", SENSE_INTERRUPT, { [SLOT_VECTOR] = "vec" } },
	{ "*softirq_exit", SENSE_INTERRUPT_OVER, { 0 } },
	{ "x86_irq_vectors_*_entry", SENSE_INTERRUPT, { 0 } },
	{ "x86_irq_vectors_*_exit", SENSE_INTERRUPT_OVER, { 0 } },
	{ "timer_hrtimer_expire_entry", SENSE_INTERRUPT, { 0 } },
	{ "timer_hrtimer_expire_exit", SENSE_INTERRUPT_OVER, { 0 } },
	{ "timer_expire_entry", SENSE_INTERRUPT, { 0 } },
	{ "timer_expire_exit", SENSE_INTERRUPT_OVER, { 0 } },
	{ "sample", SENSE_SAMPLE, { 0 } },
};

static int find_field(const struct event_type *type, const char *name)
{
	for (size_t i = 0; name && i < type->field_count; i++)
		if (strcmp(type->fields[i].name, name) == 0)
			return (int)i;
	return -1;
}

static int find_typed(const struct event_type *type, const char *name, bool is_text)
{
	int index = find_field(type, name);
	enum shape shape = index < 0 ? SHAPE_MISSING : type->fields[index].type.shape;
	return (is_text ? shape == SHAPE_STRING || shape == SHAPE_TEXT : shape == SHAPE_NUMBER) ?
		       index :
		       -1;
}

static void find_sense(struct meaning *meaning, const struct event_type *type)
{
	meaning->is_schedulers = text_has_prefix(type->name, "sched_") ||
				 text_has_prefix(type->name, "lttng_statedump_");
	size_t i = 0;
	while (i < COUNT_OF(senses) && fnmatch(senses[i].pattern, type->name, 0) != 0)
		i++;
	if (i == COUNT_OF(senses))
		return;
	for (int slot = 0; slot < SLOTS; slot++) {
		const char *name = senses[i].slots[slot];
		meaning->slots[slot] =
			find_typed(type, name, slot == SLOT_COMM || slot == SLOT_NEXT_COMM);
		if (name && meaning->slots[slot] < 0 && (slot == SLOT_TID || slot == SLOT_NEXT_TID))
			return;
	}
	meaning->sense = senses[i].sense;
	meaning->interrupt = strstr(type->name, "timer") ? WAKE_TIMER : WAKE_INTERRUPT;
}

bool release_has_old_states(const char *release)
{
	char *rest;
	unsigned long major = strtoul(release, &rest, 10);
	return *rest == '.' && (major < 4 || (major == 4 && strtoul(rest + 1, NULL, 10) < 14));
}

int64_t switch_state(const struct meaning *meaning, const struct event *event)
{
	// Those kernels gave the task's own bits, and marked a preemption with one above them all.
	enum { ASLEEP = 1, REPORTED = 0x3f, OLD_DEAD = 0x40, DEAD = 0x10 };
	int64_t state = slot_number(meaning, event, SLOT_STATE, ASLEEP);
	if (meaning->has_old_states && state & OLD_DEAD)
		return DEAD;
	int64_t asleep = state & (meaning->has_old_states ? REPORTED : STATES_ASLEEP);
	return asleep || !state ? asleep : STATE_PREEMPTED;
}

static struct pair_type *find_pair(struct meanings *meanings, const char *name, enum pair_kind kind)
{
	struct pair_type *pair = map_get(&meanings->by_name, text_hash(name) + kind);
	if (pair)
		return pair;
	pair = xcalloc(1, sizeof(*pair));
	*pair = (struct pair_type){ xstrdup(name), kind, .index = meanings->pair_count };
	map_put(&meanings->by_name, text_hash(name) + kind, pair);
	return *array_push(meanings->pairs, meanings->pair_count) = pair;
}

const char *pair_call_name(const struct pair_type *pair)
{
	const char *prefix = strstr(pair->name, "syscall_");
	return prefix ? prefix + strlen("syscall_") : pair->name;
}

static void find_result(struct meaning *meaning, const struct event_type *type)
{
	meaning->ret = find_typed(type, "ret", false);
	const struct field_type *ret = meaning->ret < 0 ? NULL : &type->fields[meaning->ret].type;
	if (ret && ret->style == STYLE_FLOAT)
		meaning->ret = -1;
	int any = find_field(type, "ret");
	if (!ret)
		meaning->result = any >= 0 && type->fields[any].type.shape == SHAPE_MISSING ?
					  RET_UNREADABLE :
					  RET_UNSIGNED;
	else if (type->spellings && !text_has_prefix(type->spellings, "syscall:") &&
		 !text_has_prefix(type->spellings, "kernel:") && ret->style == STYLE_HEX &&
		 ret->size == sizeof(uint64_t))
		meaning->result = RET_UNTYPED;
	else
		meaning->result = ret->is_signed ? RET_SIGNED : RET_UNSIGNED;
}

struct pair_type *meanings_find_function(struct meanings *meanings, const struct event *event)
{
	uint64_t address = event->values[0].number;
	const struct code_name *code = reader_code_name(meanings->reader, event, address);
	uint64_t key = code ? ~(uintptr_t)code : address;
	struct pair_type *pair = map_get(&meanings->functions, key);
	if (pair)
		return pair;
	bool is_named = code && *code->function;
	scoped_free char *name =
		is_named && !meanings->keeps_mangling ? demangle(code->function, false) : NULL;
	if (!name)
		name = is_named ? xstrdup(code->function) :
		       code	? xasprintf("%s+0x%" PRIx64, basename(code->object), code->offset) :
				  xasprintf("0x%" PRIx64, address);
	// If a probe was on it too, the two must not be added up.
	if (map_get(&meanings->by_name, text_hash(name) + PAIR_FUNCTION)) {
		scoped_free char *plain = name;
		name = xasprintf("%s (instrumented)", plain);
	}
	map_put(&meanings->functions, key, pair = find_pair(meanings, name, PAIR_INSTRUMENTED));
	return pair;
}

static void find_function_half(struct meanings *meanings, struct meaning *meaning, enum half half)
{
	struct pair_type *pair = find_pair(meanings, "instrumented functions", PAIR_INSTRUMENTED);
	*(half == HALF_ENTRY ? &meaning->begins : &meaning->ends) = pair;
	pair->has_exits |= half == HALF_EXIT;
}

static void find_half(struct meanings *meanings, struct meaning *meaning,
		      const struct event_type *type)
{
	static const struct {
		const char *name;
		enum sense sense;
	} one_way[] = { { "exit", SENSE_EXIT_CALL },
			{ "exit_group", SENSE_EXIT_GROUP_CALL },
			{ "rt_sigreturn", SENSE_NONE },
			{ "sigreturn", SENSE_NONE } };
	bool is_syscall = type->spellings && text_has_prefix(type->spellings, "syscall:");
	if (!type->half || (type->spellings && !is_syscall && !type_is_call(type)))
		return;
	scoped_free char *name = event_type_half_name(type, HALF_WHOLE);
	struct pair_type *pair = find_pair(meanings, name,
					   is_syscall	   ? PAIR_SYSCALL :
					   type->spellings ? PAIR_FUNCTION :
							     PAIR_SPAN);
	for (size_t i = 0; is_syscall && i < COUNT_OF(one_way); i++) {
		if (strcmp(pair_call_name(pair), one_way[i].name) == 0) {
			meaning->sense = one_way[i].sense;
			return;
		}
	}
	if (type->half == HALF_ENTRY) {
		meaning->begins = pair;
		return;
	}
	meaning->duration = find_typed(type, "duration", false);
	if (pair->kind == PAIR_FUNCTION && meaning->duration < 0)
		return;
	meaning->ends = pair;
	pair->has_exits = true;
	meanings->has_syscalls |= is_syscall;
	find_result(meaning, type);
}

static struct error *find_key(const struct event_type *type, const char *key, int *ret)
{
	*ret = find_field(type, key);
	if (!key || *ret >= 0)
		return NULL;
	struct nearest nearest = { .typed = key };
	for (size_t i = 0; i < type->field_count; i++)
		nearest_offer(&nearest, type->fields[i].name);
	return nearest_advise(&nearest,
			      error_usage("--key: '%s' has no field '%s'", type->name, key),
			      "'weft view' shows its fields");
}

bool chosen_name_fits(const char *name, const struct event_type *type)
{
	// A kernel's event may be named as its selector has it.
	return strcmp(type->name, name) == 0 ||
	       (type->spellings && text_has_prefix(name, "kernel:") &&
		strcmp(type->name, name + strlen("kernel:")) == 0);
}

static struct error *choose_half(struct meanings *meanings, const struct reader *reader,
				 struct pair_type *pair, const char *name, const char *key,
				 bool is_end)
{
	size_t count, found = 0;
	const struct event_type *const *types = reader_types(reader, &count);
	struct nearest nearest = { .typed = name };
	for (size_t i = 0; i < count; i++) {
		nearest_offer(&nearest, types[i]->name);
		if (!chosen_name_fits(name, types[i]))
			continue;
		struct meaning *meaning = &meanings->of_type[i];
		struct pair_type **half = is_end ? &meaning->ends : &meaning->begins;
		if (*half || types[i]->half)
			return error_usage("--pair: '%s' is half of a pair already", name);
		*half = pair;
		found++;
		if (is_end)
			find_result(meaning, types[i]);
		struct error *err =
			find_key(types[i], key, is_end ? &meaning->end_key : &meaning->begin_key);
		if (err)
			return err;
	}
	// An end that never occurred may not be in the metadata.
	return found || is_end ?
		       NULL :
		       nearest_advise(&nearest,
				      error_usage("--pair: the trace has no event '%s'", name),
				      "'weft report' lists those that it has");
}

static struct error *choose_pairs(struct meanings *meanings, const struct reader *reader,
				  const struct chosen_pairs *chosen)
{
	struct error *err = NULL;
	for (size_t i = 0; i < chosen->count && !err; i++) {
		const struct chosen_pair *choice = &chosen->items[i];
		const char *key = choice->key ? choice->key : chosen->key;
		scoped_free char *name = xasprintf("%s,%s", choice->start, choice->end);
		struct pair_type *pair = find_pair(meanings, name, PAIR_CHOSEN);
		pair->has_exits = true;
		pair->has_key = key;
		if (!(err = choose_half(meanings, reader, pair, choice->start, key, false)))
			err = choose_half(meanings, reader, pair, choice->end, key, true);
	}
	return err;
}

struct error *meanings_init(struct meanings *meanings, const struct reader *reader,
			    const struct chosen_pairs *chosen, bool keeps_mangling)
{
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	*meanings = (struct meanings){ reader, keeps_mangling,
				       .of_type = xcalloc(count, sizeof(struct meaning)) };
	struct recordings *recordings = &meanings->recordings;
	recordings_init(recordings, reader);
	for (size_t i = 0; i < count; i++) {
		struct meaning *meaning = &meanings->of_type[i];
		meaning->duration = meaning->ret = -1;
		find_half(meanings, meaning, types[i]);
		if (function_event_half(types[i]))
			find_function_half(meanings, meaning, function_event_half(types[i]));
		if (types[i]->spellings && !types[i]->half)
			find_sense(meaning, types[i]);
		meaning->has_old_states = release_has_old_states(
			recordings->items[recordings->of_type[i]].kernel_release);
		meanings->has_switches |= meaning->sense == SENSE_SWITCH;
	}
	// Entries whose exits were not recorded would stay open for good. But a system call's exit
	// is declared only when it first occurs, and all such calls may be stuck.
	for (size_t i = 0; i < count; i++)
		if (meanings->of_type[i].begins && !meanings->of_type[i].begins->has_exits &&
		    meanings->of_type[i].begins->kind != PAIR_SYSCALL)
			meanings->of_type[i].begins = NULL;
	return choose_pairs(meanings, reader, chosen);
}

void meanings_destroy(struct meanings *meanings)
{
	for (size_t i = 0; i < meanings->pair_count; i++) {
		free(meanings->pairs[i]->name);
		free(meanings->pairs[i]);
	}
	free(meanings->pairs);
	map_destroy(&meanings->by_name, NULL);
	map_destroy(&meanings->functions, NULL);
	free(meanings->of_type);
	recordings_destroy(&meanings->recordings);
}
