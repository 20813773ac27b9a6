#include "probe/fields.h"

#include "base/memory.h"
#include "kernel/attach/registers.h"
#include "probe/fetch_parser.h"
#include "probe/saved_call.h"
#include "probe/usdt_arguments.h"
#include "rule/typed_filter.h"
#include "runtime/shm/probe_table.h"

enum { FIELDS_MAX = 48, PLAIN_ARGUMENTS = 6 };

/* Hexadecimal shows that the value's width and sign are not known. */
static const struct field_type untyped_register = { SHAPE_NUMBER, STYLE_HEX, 8, true };

static bool has_field(const struct kernel_event *event, const char *name)
{
	return typed_find_field(&event->type, NAME_FIELD,
				(struct substring){ name, strlen(name) }) >= 0;
}

static void add_address(struct kernel_event *event, const char *name, struct fetch fetch,
			bool is_code_address)
{
	kernel_event_add(event, &(struct field){ .name = (char *)name, .type = TYPE_POINTER },
			 &(struct field_fetch){ fetch, .is_code_address = is_code_address });
}

/*
 * Adds those of arg1 to arg6 that the event lacks. Unless `are_recorded`, only expressions can see
 * them.
 */
static void add_plain_arguments(const struct fetch_place *place, struct kernel_event *event,
				bool are_recorded)
{
	for (unsigned i = 0; i < PLAIN_ARGUMENTS; i++) {
		scoped_free char *name = xasprintf("arg%u", i + 1);
		if (has_field(event, name))
			continue;
		struct field_fetch field_fetch =
			field_fetch_of_value(place, fetch_argument(place, i), untyped_register);
		kernel_event_add(event, &(struct field){ .name = name, .type = untyped_register },
				 &field_fetch);
		event->unrecorded_count += !are_recorded;
	}
}

/* Adds a field for each parameter that debug information describes and that can be read. */
static void add_parameters(const struct fetch_place *place, struct kernel_event *event)
{
	const struct prototype *prototype = &place->probe->prototype;
	for (size_t i = 0; i < prototype->count && i < FIELDS_MAX / 2; i++) {
		const struct parameter *parameter = &prototype->parameters[i];
		scoped(field_destroy) struct field field = { 0 };
		struct fetch fetch;
		uint32_t size;
		if (!prototype->types->describe(prototype->types, parameter->type, &field, &size) ||
		    size || !fetch_parameter(place, parameter, &fetch))
			continue;
		field.argument = parameter->argument <= PLAIN_ARGUMENTS ? parameter->argument : 0;
		for (unsigned nth = 0; nth < PLAIN_ARGUMENTS && !place->probe->is_copy; nth++) {
			struct fetch argument = fetch_argument(place, nth);
			field.argument = fetch.deref_count == 1 && argument.derefs->offset ==
									   fetch.derefs->offset ?
						 nth + 1 :
						 field.argument;
		}
		bool is_usable = parameter->name && *parameter->name &&
				 !text_has_prefix(parameter->name, "~");
		field.name = is_usable ?
				     xasprintf("%s%s", parameter->name,
					       has_field(event, parameter->name) ? "_" : "") :
				     xasprintf("arg%zu", field.argument ? field.argument :
									  PLAIN_ARGUMENTS + 1 + i);
		struct field_fetch field_fetch = field_fetch_of_value(place, fetch, field.type);
		kernel_event_add(event, &field, &field_fetch);
	}
}

static void add_defaults(const struct fetch_place *place, struct kernel_event *event)
{
	const struct probe *probe = place->probe;
	for (size_t i = 0; place->arguments && i < place->arguments->type.field_count; i++)
		kernel_event_add(event, &place->arguments->type.fields[i],
				 &place->arguments->field_fetches[i]);
	if (probe->prototype.types)
		add_parameters(place, event);
	else if (probe->is_start && !probe->is_copy)
		add_plain_arguments(place, event, true);
}

static void add_result(const struct fetch_place *place, struct kernel_event *event)
{
	const struct prototype *prototype = &place->probe->prototype;
	scoped(field_destroy) struct field field = { .name = xstrdup("ret") };
	uint32_t size;
	bool is_float = prototype->result == RESULT_FLOAT;
	bool is_typed =
		prototype->result != RESULT_UNKNOWN &&
		prototype->types->describe(prototype->types, prototype->result_type, &field, &size);
	if (is_float && !(is_typed && place->probe->reads_vectors))
		return;
	if (!is_typed)
		field.type = untyped_register;
	if (field.type.shape == SHAPE_STRING)
		field.type = (struct field_type)TYPE_POINTER;
	struct field_fetch field_fetch =
		field_fetch_of_value(place, fetch_result(is_float), field.type);
	kernel_event_add(event, &field, &field_fetch);
}

/*
 * Adds the fields of the user's fetches. If the probe has both an entry and an exit, the fetches
 * that use $retval go to the exit, and the others to the entry.
 */
static struct error *add_fetches(const struct fetch_place *place, struct kernel_event *event)
{
	const struct probe *probe = place->probe;
	for (size_t i = 0; i < probe->fetches.count; i++) {
		const char *text = probe->fetches.items[i];
		if (probe->form == PROBE_PAIR &&
		    place->is_return != (strstr(text, "$retval") != NULL))
			continue;
		scoped(field_destroy) struct field field;
		struct field_fetch field_fetch;
		struct error *err = fetch_parse(place, text, &field, &field_fetch);
		if (!field.name)
			field.name =
				xasprintf(probe->has_default_fields ? "fetch%zu" : "arg%zu", i + 1);
		// A fetch can replace a default field of the same name.
		ptrdiff_t taken = -1;
		for (size_t j = 0; j < event->type.field_count; j++)
			taken = strcmp(event->type.fields[j].name, field.name) == 0 ? (ptrdiff_t)j :
										      taken;
		if (!err &&
		    (strcmp(field.name, "ip") == 0 || strcmp(field.name, "parent_ip") == 0 ||
		     strcmp(field.name, "duration") == 0))
			err = error_usage(
				"the name '%s' is taken; begin the fetch with another, as NAME=",
				field.name);
		if (!err && event->type.field_count == FIELDS_MAX)
			err = error_usage("an event has at most %d fields", FIELDS_MAX);
		for (size_t j = 0; !err && j < i && strchr(text, '='); j++)
			if (strncmp(probe->fetches.items[j], text, strcspn(text, "=") + 1) == 0)
				err = error_usage("another fetch has the name '%s'", field.name);
		if (err)
			return error_context(err, "bad fetch '%s'", text);
		if (taken >= 0 && (strchr(text, '=') || !strpbrk(text, "-."))) {
			field.argument = event->type.fields[taken].argument;
			field_destroy(&event->type.fields[taken]);
			field_copy(&event->type.fields[taken], &field);
			event->field_fetches[taken] = field_fetch;
			continue;
		}
		scoped_free char *name = taken < 0 ? NULL : field.name;
		field.name = taken < 0 ? field.name : xasprintf("%s_%zu", name, i + 1);
		kernel_event_add(event, &field, &field_fetch);
	}
	return NULL;
}

/* Adds the fields of an instant event or of an entry. */
static struct error *describe_hit(const struct fetch_place *place,
				  const struct entry_addresses *addresses,
				  struct kernel_event *event)
{
	const struct probe *probe = place->probe;
	bool is_pair = probe->form == PROBE_PAIR;
	if (probe->target != PROBE_USDT)
		add_address(event, "ip", addresses->function, is_pair);
	if (is_pair)
		add_address(event, "parent_ip", addresses->caller, true);
	if (probe->has_default_fields)
		add_defaults(place, event);
	struct error *err = add_fetches(place, event);
	if (probe->target != PROBE_USDT)
		add_plain_arguments(place, event, false);
	return err;
}

static struct error *describe_return(const struct fetch_place *place, struct kernel_event *event)
{
	add_address(event, "ip", fetch_saved(offsetof(struct saved_call, function)), true);
	add_address(event, "parent_ip", fetch_saved(offsetof(struct saved_call, caller)), true);
	add_result(place, event);
	struct error *err = add_fetches(place, event);
	kernel_event_add(event, &(struct field){ .name = "duration", .type = TYPE_U64 },
			 &(struct field_fetch){ fetch_saved(offsetof(struct saved_call, time)),
						.storage = STORE_ENTRY_TIME });
	if (place->probe->form == PROBE_RETURN)
		add_plain_arguments(place, event, false);
	return err;
}

/* Fails if the field whose unread bit is `finish_args[0]` could not be read at the entry. */
static void finish_saved(struct generator *gen, const struct fetch *fetch, label failed)
{
	frame_load(&gen->code, R1, FRAME_STATE);
	asm_load(&gen->code, 4, R1, R1, offsetof(struct saved_call, unread_bits));
	if (failed)
		asm_if(&gen->code, R1, BPF_JSET, fetch->finish_args[0], failed);
}

/* Adds the complete event's fields: the exit's, and then the entry's from the saved call. */
static void describe_pair(struct event_site *site)
{
	const struct kernel_event *entry = &site->events[PHASE_ENTRY],
				  *exit = &site->events[PHASE_EXIT];
	struct kernel_event *pair = &site->events[PHASE_COMPLETE];
	for (size_t i = 0; i < exit->type.field_count; i++)
		kernel_event_add(pair, &exit->type.fields[i], &exit->field_fetches[i]);
	for (size_t i = SHARED_FIELDS; i < entry->type.field_count; i++) {
		int at;
		uint32_t unread_bit;
		struct field_fetch saved = saved_call_field(entry, i, &at, &unread_bit);
		struct field_fetch field_fetch = { fetch_saved(at), .may_fail = saved.may_fail };
		if (saved.storage != STORE_NUMBER)
			field_fetch =
				(struct field_fetch){ { FROM_FRAME, FRAME_STATE, .addend = at },
						      STORE_FIXED_BYTES,
						      ACCESS_KERNEL,
						      saved.size,
						      .may_fail = saved.may_fail };
		field_fetch.may_be_truncated = saved.storage == STORE_SHORT_STRING;
		field_fetch.fetch.finish = unread_bit ? finish_saved : NULL;
		field_fetch.fetch.finish_args[0] = (int32_t)unread_bit;
		kernel_event_add(pair, &entry->type.fields[i], &field_fetch);
	}
	pair->unrecorded_count = entry->unrecorded_count;
}

struct error *probe_describe_fields(const struct kernel_catalog *catalog, struct event_site *site,
				    const struct entry_addresses *addresses)
{
	const struct probe *probe = probe_of(site);
	struct fetch_place place = { catalog, probe, probe->form == PROBE_RETURN, NULL };
	scoped(kernel_event_destroy) struct kernel_event arguments = { 0 };
	if (probe->target == PROBE_USDT) {
		marker_describe_arguments(&place, &arguments);
		place.arguments = &arguments;
	}
	if (probe->form != PROBE_PAIR)
		return place.is_return ? describe_return(&place, site->events) :
					 describe_hit(&place, addresses, site->events);

	struct error *err = describe_hit(&place, addresses, &site->events[PHASE_ENTRY]);
	place.is_return = true;
	if (!err)
		err = describe_return(&place, &site->events[PHASE_EXIT]);
	if (!err)
		describe_pair(site);
	return err;
}

static bool has_untyped_result(const struct event_site *site)
{
	const struct event_type *exit =
		&site->events[probe_of(site)->form == PROBE_PAIR ? PHASE_EXIT : PHASE_INSTANT].type;
	ptrdiff_t index = typed_find_field(exit, NAME_FIELD, substring_of("ret"));
	return probe_of(site)->form != PROBE_HIT && index >= 0 &&
	       exit->fields[index].type.style == STYLE_HEX && exit->fields[index].type.is_signed;
}

static bool names_result(const struct filter *filter)
{
	struct expr expr = filter_expr(filter);
	for (size_t i = 0; i < expr.node_count; i++)
		if (expr.nodes[i].op == EXPR_NAME &&
		    substring_equals(expr_node_text(&expr, expr.nodes[i]), "ret"))
			return true;
	return false;
}

void probe_warn_of_untyped_result(struct kernel_catalog *catalog, const struct event_site *site)
{
	static const char warning[] =
		"the type of 'ret' is not known, so expressions see the whole register, where an "
		"int of -1 is 0xffffffff; for an int, add --fetch 'ret=$retval:s32'";
	const struct rules *rules = catalog->request.rules;
	if (!has_untyped_result(site) || strings_have(&catalog->coverage_warnings, warning))
		return;
	bool is_used = false;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		is_used |= names_result(&rule->filter) &&
			   rule_selects_any_phase(rule, event_site_type(site));
	for (int i = 0; i < COUNT_FORMULAS; i++)
		is_used |= names_result(&rules->counting.formulas[i].parsed);
	if (is_used)
		strings_add(&catalog->coverage_warnings, warning);
}
