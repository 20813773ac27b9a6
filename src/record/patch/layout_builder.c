#include "record/patch/layout_builder.h"

#include "probe/probe_filters.h"
#include "probe/saved_call.h"
#include "probe/usdt_arguments.h"

_Static_assert((int)TABLE_DEREFS_MAX == (int)DEREFS_MAX &&
		       (int)FETCHED_STRING_MAX == (int)STRING_MAX,
	       "both kinds of probe must give the same fields");

void table_part_destroy(struct table_part *part)
{
	text_destroy(&part->bytes);
	string_map_destroy(&part->known, NULL);
}

uint32_t table_part_add(struct table_part *part, const void *bytes, size_t size)
{
	size_t at = part->bytes.length;
	text_add(&part->bytes, bytes, size);
	text_add(&part->bytes, &(uint64_t){ 0 }, -size % 8);
	return at;
}

uint32_t table_part_share(struct table_part *part, const void *bytes, size_t size)
{
	if (!size)
		return 0;
	struct string_map_entry *entry =
		string_map_enter(&part->known, (struct string_key){ bytes, size, 0 });
	if (!entry->value)
		entry->value = (void *)(uintptr_t)table_part_add(part, bytes, size);
	return (uintptr_t)entry->value;
}

const struct kernel_event *site_event_in_table(const struct event_site *site, enum phase phase)
{
	bool is_swapped = probe_of(site)->form == PROBE_RETURN && phase % PHASE_EXIT == 0;
	return &site->events[is_swapped ? PHASE_EXIT - phase : phase];
}

static void start_from_register(struct table_fetch *fetch, int offset, bool is_return)
{
	// These are the same at every point, and the stub does not store them.
	enum { USER_CS = 0x33, USER_SS = 0x2b };
	fetch->origin = ORIGIN_CONSTANT;
	if (offset == offsetof(struct hit, orig_ax)) {
		fetch->start = -1;
	} else if (offset == offsetof(struct hit, cs) || offset == offsetof(struct hit, ss)) {
		fetch->start = offset == offsetof(struct hit, cs) ? USER_CS : USER_SS;
	} else {
		// A point may lie just after the probed instruction, as it does after an endbr64.
		fetch->origin = ORIGIN_HIT;
		fetch->start = offset == offsetof(struct hit, ip) && !is_return ?
				       (int64_t)offsetof(struct hit, function) :
				       offset;
	}
}

/* `offset` is that of a member of the kernel's struct saved_call. */
static void start_from_saved(struct table_fetch *fetch, size_t offset)
{
	fetch->origin = ORIGIN_HIT;
	if (offset == offsetof(struct saved_call, function)) {
		fetch->start = offsetof(struct hit, function);
	} else if (offset == offsetof(struct saved_call, caller)) {
		fetch->start = offsetof(struct hit, caller);
	} else if (offset == offsetof(struct saved_call, time)) {
		fetch->origin = ORIGIN_DURATION;
	} else {
		fetch->origin = ORIGIN_ARGUMENT;
		fetch->start = (int64_t)(offset - offsetof(struct saved_call, arguments)) / 8;
	}
}

static struct table_fetch translate(const struct field_fetch *field_fetch, struct field_type type,
				    bool is_return)
{
	const struct fetch *from = &field_fetch->fetch;
	struct table_fetch fetch = { from->index, .addend = from->addend, .type = type };
	fetch.size = field_fetch->storage == STORE_FIXED_BYTES ? field_fetch->size : 0;
	unsigned first = from->origin == FROM_BASE || from->origin == FROM_FRAME;
	if (from->origin == FROM_BASE)
		start_from_register(&fetch, from->derefs->offset, is_return);
	else if (from->origin == FROM_FRAME)
		start_from_saved(&fetch, from->derefs->offset);
	else if (from->origin == FROM_RESULT)
		fetch.origin = ORIGIN_RESULT;
	for (unsigned i = first; i < from->deref_count; i++) {
		fetch.offsets[fetch.deref_count] = from->derefs[i].offset;
		fetch.sizes[fetch.deref_count++] = from->derefs[i].size;
	}
	memcpy(fetch.args, from->finish_args, sizeof(fetch.args));
	if (from->finish == probe_finish_bits)
		fetch.finish = FINISH_BITS;
	else if (from->finish == marker_finish_indexed)
		fetch.finish = FINISH_INDEXED;
	else if (from->finish)
		fetch.origin = from->finish == probe_finish_task_name ? ORIGIN_THREAD_NAME :
									ORIGIN_UNREADABLE;
	return fetch;
}

/* Adds a field to `plain`, and returns whether it is a number that the struct hit has. */
static bool add_plain(struct plain_fields *plain, size_t index, const struct table_fetch *fetch)
{
	bool is_duration = fetch->origin == ORIGIN_DURATION;
	if (index == PLAIN_FIELDS_MAX || fetch->type.shape != SHAPE_NUMBER || fetch->deref_count ||
	    fetch->addend || fetch->finish ||
	    (fetch->origin != ORIGIN_HIT && fetch->origin != ORIGIN_RESULT && !is_duration))
		return false;
	plain->offsets[index] = is_duration ? (int64_t)offsetof(struct hit, entry_time) :
					      fetch->start;
	plain->sizes |= (uint64_t)fetch->type.size << 4 * (index + 1);
	plain->total_size += fetch->type.size;
	return true;
}

/* The state of building one layout. */
struct layout_builder {
	struct table_part *part;
	const struct rules *rules;
	struct table_layout layout;
	size_t saved_size; /* the bytes that the entry's fields take in a call */
	bool reads_arguments;
};

static struct table_program add_program(struct table_part *part,
					const struct filter_program *program)
{
	struct table_program added = {
		{ table_part_share(part, program->code, program->length * sizeof(*program->code)),
		  program->length },
		.reads_extras = program->reads_extras,
		.accepts_all = program_accepts_all(program),
	};
	// A literal's bytes follow the instruction that jumps over them.
	for (uint32_t at = 0; at < program->length;
	     at = program->code[at].opcode == OP_LOAD_LITERAL ? program->code[at].jump : at + 1) {
		int field = instruction_field(&program->code[at]);
		added.fields |= field < 0 ? 0 : UINT64_C(1) << field;
	}
	return added;
}

/* Returns the fields that the formulas read. */
static uint64_t add_formulas(struct layout_builder *builder, const struct kernel_event *event,
			     struct table_event *into)
{
	const struct count_spec *counting = &builder->rules->counting;
	if (!count_spec_has_formulas(counting))
		return 0;
	struct table_formula formulas[COUNT_FORMULAS] = { 0 };
	uint64_t fields = 0;
	for (int i = 0; i < COUNT_FORMULAS; i++) {
		if (!counting->formulas[i].text)
			continue;
		scoped(program_destroy) struct filter_program program;
		struct expr_result result =
			formula_bind_for_kernel(&counting->formulas[i], event, &program);
		bool is_data = result.form == EXPR_RESULT_VARLEN;
		bool is_text = result.type.shape == SHAPE_STRING || result.type.shape == SHAPE_TEXT;
		formulas[i] = (struct table_formula){ add_program(builder->part, &program),
						      result.type,
						      is_data && !is_text ? EXPR_RESULT_NONE :
									    result.form,
						      result.operand.bank,
						      result.operand.word,
						      0 };
		if (is_data && result.operand.bank == BANK_FIELDS)
			formulas[i].program.fields |= UINT64_C(1) << result.operand.word / 2;
		formulas[i].program.reads_extras |= is_data && result.operand.bank == BANK_EXTRAS;
		fields |= formulas[i].program.fields;
	}
	into->formulas =
		(struct table_array){ table_part_share(builder->part, formulas, sizeof(formulas)),
				      COUNT_FORMULAS };
	return fields;
}

static void add_event(struct layout_builder *builder, const struct kernel_event *event,
		      enum phase phase)
{
	struct table_layout *layout = &builder->layout;
	struct table_event *into = &layout->events[phase];
	into->field_count = event->type.field_count;
	into->recorded_count = kernel_event_recorded_count(event);
	into->stacks = event->stacks;
	into->plain.sizes = into->plain.total_size = sizeof(uint32_t);
	struct table_fetch fetches[TABLE_FIELDS_MAX];
	for (size_t i = 0; i < into->field_count; i++) {
		struct field_type type = event->type.fields[i].type;
		into->has_data |= i < into->recorded_count && type.shape != SHAPE_NUMBER;
		into->duration_field |=
			(uint64_t)(event->field_fetches[i].storage == STORE_ENTRY_TIME) << i;
		// The complete event's fields are the exit's and the saved ones of the entry.
		if (phase == PHASE_COMPLETE)
			continue;
		fetches[i] = translate(&event->field_fetches[i], type, phase == PHASE_EXIT);
		builder->reads_arguments |= fetches[i].origin == ORIGIN_ARGUMENT;
		if (phase == PHASE_ENTRY && i >= SHARED_FIELDS)
			builder->saved_size += table_fetch_saved_size(&fetches[i]);
		layout->is_plain = layout->is_plain && (i >= into->recorded_count ||
							add_plain(&into->plain, i, &fetches[i]));
	}
	if (phase != PHASE_COMPLETE)
		into->fetches = (struct table_array){ table_part_share(builder->part, fetches,
								       into->field_count *
									       sizeof(*fetches)),
						      into->field_count };
	layout->reads_duration |= (add_formulas(builder, event, into) & into->duration_field) != 0;
}

static void add_filters(struct layout_builder *builder, const struct pair_filters *filters,
			enum probe_form form)
{
	struct table_layout *layout = &builder->layout;
	layout->entry = add_program(builder->part, &filters->entry);
	layout->exit_at_entry = add_program(builder->part, &filters->exit_at_entry);
	layout->exit_at_exit = add_program(builder->part, &filters->exit_at_exit);
	layout->carry = add_program(builder->part, &filters->carry.program);
	// A carried result has up to 64 bits, and one that says whether it is available.
	layout->carried_size = align_up(9 * (uint64_t)filters->carry.carried_count, 8);
	layout->needs_exit = filters->exit_at_entry.length || filters->exit_at_exit.length;
	layout->has_complete = form == PROBE_PAIR && pair_needs_entry(filters);
	layout->counts_complete = filters->counts_complete;
	layout->is_plain &= layout->entry.accepts_all &&
			    (layout->exit_at_entry.accepts_all || !layout->needs_exit);
	const struct table_event *filtered =
		&layout->events[layout->has_complete ? PHASE_COMPLETE : PHASE_EXIT];
	layout->reads_duration |= (layout->exit_at_exit.fields & filtered->duration_field) != 0;
	if (layout->has_complete || layout->reads_duration || builder->reads_arguments)
		layout->extras_size = sizeof(struct call_extras) + layout->carried_size +
				      (layout->has_complete ? builder->saved_size : 0);
}

struct error *layout_build(struct table_part *part, const struct rules *rules,
			   struct event_site *site, uint32_t *ret)
{
	enum probe_form form = probe_of(site)->form;
	if (site->events[PHASE_COMPLETE].type.field_count > TABLE_FIELDS_MAX)
		return error_usage(
			"'%s' has more than %d fields with those of its exit; fetch less",
			event_site_type(site)->name, TABLE_FIELDS_MAX);
	struct layout_builder builder = { .part = part, .rules = rules };
	builder.layout.entry_phase = form == PROBE_HIT ? PHASE_INSTANT : PHASE_ENTRY;
	builder.layout.is_call = form != PROBE_HIT;
	builder.layout.is_plain = true;
	for (int phase = 0; phase < PHASES; phase++)
		if (site_event_in_table(site, phase)->type.name)
			add_event(&builder, site_event_in_table(site, phase), phase);

	scoped(pair_filters_destroy) struct pair_filters filters;
	struct error *err = probe_bind_filters(rules, site, &filters);
	if (err)
		return err;
	add_filters(&builder, &filters, form);
	*ret = table_part_share(part, &builder.layout, sizeof(builder.layout));
	return NULL;
}
