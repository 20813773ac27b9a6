/* From what the rules ask for, to places in files and in the kernel. */
#include <stdlib.h>

#include "base/memory.h"
#include "base/nearest_name.h"
#include "binary/dwarf_functions.h"
#include "binary/file_lookup.h"
#include "binary/process_files.h"
#include "binary/usdt_markers.h"
#include "kernel/attach/links.h"
#include "kernel/attach/uprobe_safety.h"
#include "probe/finder.h"
#include "rule/typed_filter.h"
#include "runtime/event/name_match.h"

struct code_reader *catalog_code_reader(struct kernel_catalog *catalog, const struct object *object)
{
	struct code_reader *reader = map_get(&catalog->code_readers, (uintptr_t)object);
	if (!reader)
		map_put(&catalog->code_readers, (uintptr_t)object,
			reader = code_reader_create(object));
	return reader;
}

static void add_spec(struct event_site *site, const struct probe_spec *spec)
{
	struct probe *probe = probe_of(site);
	site->is_named |= !probe_spec_is_wild(spec) && !probe->is_one_of_several;
	probe->has_defaults |= !spec->is_definition || !spec->fetches.count;
	for (size_t i = 0; i < spec->fetches.count; i++)
		if (!strings_have(&probe->fetches, spec->fetches.items[i]))
			strings_add(&probe->fetches, spec->fetches.items[i]);
	for (int phase = 0; phase < PHASES; phase++) {
		struct event_type *type = &site->events[phase].type;
		scoped_free char *before = type->spellings;
		type->spellings = before ? xasprintf("%s%s\n", before, spec->text) : NULL;
		type->is_resolved = true;
	}
}

static char *spell_places(const struct probe_spec *spec, const struct object *object,
			  const char *place, const char *alias)
{
	const char *file = object ? object->path : NULL;
	scoped_free char *selector = probe_spell(spec->target, spec->form, file, place);
	scoped_free char *quoted = alias ? probe_quote_symbol(alias) : NULL;
	if (!quoted || strcmp(quoted, place) == 0)
		return xasprintf("%s\n", selector);
	scoped_free char *other = probe_spell(spec->target, spec->form, file, quoted);
	return xasprintf("%s\n%s\n", selector, other);
}

bool finder_excludes(const struct finder *finder, const struct object *object, const char *name,
		     const char *place)
{
	scoped_free char *quoted = probe_quote_symbol(place);
	scoped_free char *spellings = spell_places(finder->spec, object, quoted, NULL);
	return rule_excludes(finder->rule,
			     &(struct event_type){ (char *)name, .spellings = spellings },
			     PHASE_INSTANT);
}

/* Rules that name one place by one name share its point. */
void finder_add_site(struct finder *finder, struct probe found, const char *name, const char *place,
		     const char *alias, const char *refusal)
{
	const struct probe_spec *spec = finder->spec;
	struct event_sites *sites = &finder->catalog->sites;
	name = spec->name ? spec->name : name;
	// Two inlined calls can begin at one address.
	const uint64_t parts[] = { found.address,
				   (uintptr_t)found.object,
				   spec->form,
				   text_hash(name),
				   spec->group ? text_hash(spec->group) : 0,
				   (uintptr_t)found.inlined.entry.addr };
	uint64_t key = bytes_hash(HASH_START, parts, sizeof(parts));
	size_t index = (uintptr_t)map_get(finder->known, key);
	if (!index) {
		scoped_free char *own = xasprintf(
			"%s%s", name, spec->form == PROBE_PAIR ? phase_suffix(PHASE_ENTRY) : "");
		scoped_free char *spellings = spell_places(spec, found.object, place, alias);
		struct event_site *site = event_sites_add(
			sites, &probe_source,
			spec->form == PROBE_PAIR ? PHASE_ENTRY : PHASE_INSTANT, own, spellings);
		found.target = spec->target;
		found.form = spec->form;
		found.probe_address = found.address;
		found.is_definition = spec->is_definition;
		found.group = spec->group ? spec->group : found.group;
		site->detail = memcpy(xcalloc(1, sizeof(found)), &found, sizeof(found));
		site->refusal = refusal ?
					xstrdup(refusal) :
				strlen(own) > EVENT_NAME_MAX ?
					xasprintf("an event's name, with any _entry, has at most "
						  "%d bytes; give a shorter one with --event-name",
						  EVENT_NAME_MAX) :
					NULL;
		map_put(finder->known, key, (void *)(uintptr_t)(index = sites->count));
	}
	struct event_site *site = &sites->items[index - 1];
	add_spec(site, spec);
	finder->count += !probe_is_inlined(&found) &&
			 !rule_excludes(finder->rule, event_site_type(site), PHASE_INSTANT);
}

static struct error *find_markers(struct finder *finder, struct object *object)
{
	const struct probe_spec *spec = finder->spec;
	size_t count, matched = 0;
	scoped_free struct marker *markers = markers_read(object, &count);
	scoped(strings_destroy) struct strings names = { 0 };
	struct nearest nearest = { .typed = spec->symbol };
	for (size_t i = 0; i < count; i++) {
		const char *name = *array_push(names.items, names.count) =
			xasprintf("%s:%s", markers[i].provider, markers[i].name);
		nearest_consider(&nearest, name);
		if (!pattern_matches_word(word_of_string(spec->symbol), word_of_string(name)))
			continue;
		struct probe probe = { .object = object,
				       .address = markers[i].address,
				       .marker_arguments = markers[i].arguments,
				       .group = markers[i].provider };
		bool is_sound =
			!markers[i].semaphore ||
			object_offset_of(object, markers[i].semaphore, PF_W, &probe.semaphore);
		scoped_free char *place = probe_quote_marker(name);
		finder_add_site(finder, probe, name, place, NULL,
				is_sound ? NULL : "its semaphore is not in the file's data");
		matched++;
	}
	if (!count)
		return error_usage("'%s' has no SDT markers", object->path);
	return matched ?
		       NULL :
		       nearest_advise(&nearest, error_usage("no marker matches '%s'", spec->symbol),
				      "'weft events FILE' lists them");
}

static struct error *find_in_object(struct finder *finder, struct object *object)
{
	return finder->spec->target == PROBE_MARKER ? find_markers(finder, object) :
						      finder_add_functions(finder, object);
}

static struct error *find_in_file(struct finder *finder)
{
	const struct catalog_request *request = &finder->catalog->request;
	struct object *object;
	struct error *err = object_locate(&finder->catalog->objects, finder->spec->file,
					  (struct viewpoint){ finder->pid, request->command },
					  &object);
	if (err)
		return err;
	err = find_in_object(finder, object);

	// After an upgrade, a library's name may lead to another file than the process has. The one
	// on disk stays probed, since the process or its children may yet load it.
	struct object *loaded = finder->pid ? process_file_in_place_of(&finder->catalog->objects,
								       finder->pid, object) :
					      NULL;
	if (!loaded)
		return err;
	bool fits_any_build = finder->spec->symbol && !finder->spec->offset &&
			      !finder->spec->semaphore;
	finder->count = fits_any_build ? 0 : finder->count;
	struct error *own = fits_any_build ? find_in_object(finder, loaded) : NULL;
	bool is_probed = fits_any_build && !own;
	scoped_free char *warning =
		xasprintf("process %u has loaded '%s' and not '%s', %s", finder->pid, loaded->path,
			  object->path,
			  is_probed ? "so that file is probed too" : "and that file is not probed");
	if (!strings_have(&finder->catalog->gaps, warning))
		strings_add(&finder->catalog->gaps, warning);
	finder->catalog->misses_calls |= !is_probed;
	error_destroy(own);
	if (is_probed)
		error_destroy(take_ptr(&err));
	return err;
}

static struct error *find(struct finder *finder)
{
	struct kernel_catalog *catalog = finder->catalog;
	struct error *err = NULL;
	if (finder->spec->target == PROBE_KERNEL) {
		if (catalog->request.depth == DEPTH_ADDRESSES)
			err = probes_check_support(false);
		if (!err && !catalog->kallsyms.count)
			err = kallsyms_read(&catalog->kallsyms);
		return err ? err : finder_add_functions(finder, NULL);
	}

	// It is enough that one of the processes has it.
	const struct numbers *pids = catalog->request.pids;
	size_t most = 0;
	bool found = false;
	for (size_t i = 0; !i || (pids && i < pids->count); i++) {
		finder->pid = pids && pids->count ? pids->items[i] : 0;
		finder->count = finder->inlined_count = 0;
		struct error *own = find_in_file(finder);
		found |= !own;
		most = finder->count > most ? finder->count : most;
		if (own)
			error_keep(&err, own);
	}
	finder->count = most;
	if (found)
		error_destroy(take_ptr(&err));
	return err;
}

static struct error *list(struct kernel_catalog *catalog)
{
	const struct rules *rules = catalog->request.rules;
	struct map known = { 0 };
	struct probe_gaps gaps = { 0 };
	struct error *err = NULL;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		for (size_t i = 0; i < rule->names.probe_count && !err; i++) {
			struct finder finder = { catalog, rule, &rule->names.probes[i],
						 .known = &known, .gaps = &gaps };
			err = find(&finder);
			if (!err && finder.count > PROBES_MAX &&
			    catalog->request.depth == DEPTH_ADDRESSES)
				err = error_usage("it matches %zu functions, and the limit is %d; "
						  "narrow it, or leave some out with -x",
						  finder.count, PROBES_MAX);
			if (rule->is_preset)
				error_destroy(take_ptr(&err));
			if (err)
				err = error_context(err, "'%s'", finder.spec->text);
		}
	}
	map_destroy(&known, NULL);
	catalog->misses_calls |= probe_gaps_miss_calls(&gaps);
	probe_gaps_flush(&gaps, &catalog->gaps);
	return err;
}

/* Counts the kernel's symbols with a name. With of_clones, returns 1 if that name has clones. */
static size_t count_named(struct kernel_catalog *catalog, const char *name, bool of_clones)
{
	const struct symbol_table *table = &catalog->kallsyms;
	struct map *counts = &catalog->kallsyms_name_counts;
	for (size_t i = counts->count ? table->count : 0; i < table->count; i++) {
		const char *own = table->items[i].name;
		uint64_t key = bytes_hash(HASH_START, own, strlen(own));
		map_put(counts, key, (void *)((uintptr_t)map_get(counts, key) + 1));
		if (symbol_variant(own) == VARIANT_CLONE)
			map_put(counts, ~bytes_hash(HASH_START, own, symbol_source_length(own)),
				(void *)1);
	}
	uint64_t key = bytes_hash(HASH_START, name, strlen(name));
	return (uintptr_t)map_get(counts, of_clones ? ~key : key);
}

static bool has_namesakes(struct kernel_catalog *catalog, const struct symbol *symbol)
{
	return count_named(catalog, symbol->name, false) > 1;
}

static void find_kernel_prototype(struct kernel_catalog *catalog, struct probe *probe)
{
	// BTF may know it only by another of its names. BTF has no addresses, so its entry for a
	// name that several functions have could describe any of them.
	const struct symbol_table *table = &catalog->kallsyms;
	const struct symbol *symbol = probe->symbol;
	while (symbol > table->items && symbol[-1].address == probe->address)
		symbol--;
	for (; symbol < table->items + table->count && symbol->address == probe->address &&
	       !probe->btf_name;
	     symbol++)
		if (!symbol->version && !has_namesakes(catalog, symbol) &&
		    types_prototype(&catalog->kernel.types, symbol->name, &probe->prototype))
			probe->btf_name = symbol->name;
}

static const char *place_addresses(struct kernel_catalog *catalog, struct probe *probe)
{
	struct code_reader *reader = catalog_code_reader(catalog, probe->object);
	if (probe->is_start)
		probe->probe_address = code_entry_probe_address(reader, probe->address);
	const char *refusal = code_check_probe_address(
		reader, probe->probe_address, probe->is_start || probe->target == PROBE_MARKER);
	if (!refusal && code_is_call(reader, probe->probe_address) && !uprobes_on_calls_are_safe())
		refusal = "the instruction there is a call, and on this kernel a probe on a call "
			  "kills a process that has a shadow stack";
	if (!refusal && probe->is_start)
		code_find_back_edges(reader, probe->address, probe->probe_address,
				     &probe->back_edges);
	if (refusal || probe->form == PROBE_HIT)
		return refusal;
	// A resolver's choice is the C library's own code.
	probe->exit_points.may_replace =
		((probe->is_resolver && code_is_harmless(reader, probe->symbol->name)) ||
		 code_allows_replacing(reader, probe->address)) &&
		uretprobes_are_safe();
	return probe->exit_points.may_replace ?
		       NULL :
		       code_find_exit_points(reader, probe->address, &probe->exit_points);
}

static void find_prototype(struct kernel_catalog *catalog, struct probe *probe)
{
	Dwarf_Die clone;
	if (!probe->object) {
		if (probe->is_start && !probe->is_copy)
			find_kernel_prototype(catalog, probe);
	} else if (probe_is_inlined(probe)) {
		debug_info_copy_prototype(probe->object, &probe->inlined.entry, probe->address,
					  probe->inlined.is_described, &probe->prototype);
	} else if (probe->is_copy) {
		if (debug_info_function(probe->object, probe->address, &clone))
			debug_info_copy_prototype(probe->object, &clone, probe->probe_address, true,
						  &probe->prototype);
	} else if (probe->is_start &&
		   !(probe->is_resolver && probe->address == probe->symbol->address) &&
		   !debug_info_prototype(probe->object, probe->address, &probe->prototype)) {
		probe->prototype = (struct prototype){ 0 };
	}
}

/* Says which place is refused, where the event's name stands for several. */
static char *explain_refusal(const struct probe *probe, const char *reason)
{
	if (!probe->is_one_of_several && !probe_is_inlined(probe))
		return xstrdup(reason);
	scoped_free char *holder = probe->symbol ? symbol_plain_name(probe->symbol) : xstrdup("?");
	return xasprintf(probe_is_inlined(probe) ? "its inlined copy in '%s' is left out: %s" :
						   "its copy '%s' is left out: %s",
			 holder, reason);
}

static bool has_untyped_result(const struct event_site *site)
{
	const struct event_type *exit =
		&site->events[probe_of(site)->form == PROBE_PAIR ? PHASE_EXIT : PHASE_INSTANT].type;
	ptrdiff_t index = typed_find(exit, NAME_FIELD, word_of_string("ret"));
	return probe_of(site)->form != PROBE_HIT && index >= 0 &&
	       exit->fields[index].type.style == STYLE_HEX && exit->fields[index].type.is_signed;
}

static bool names_result(const struct filter *filter)
{
	struct expr expr = filter_expr(filter);
	for (size_t i = 0; i < expr.node_count; i++)
		if (expr.nodes[i].op == EXPR_NAME &&
		    word_equals(expr_word(&expr, expr.nodes[i]), "ret"))
			return true;
	return false;
}

/* "ret < 0" is never true of a 32-bit result that is read as a whole register. */
static void check_result_uses(struct kernel_catalog *catalog, const struct event_site *site)
{
	static const char warning[] = "the type of 'ret' is not known, so expressions see the "
				      "whole register, where an int "
				      "of -1 is 0xffffffff; for an int, add --fetch "
				      "'ret=$retval:s32'";
	const struct rules *rules = catalog->request.rules;
	if (!has_untyped_result(site) || strings_have(&catalog->gaps, warning))
		return;
	bool is_used = false;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++)
		is_used |= names_result(&rule->filter) && rule_reaches(rule, event_site_type(site));
	for (int i = 0; i < COUNT_FORMULAS; i++)
		is_used |= names_result(&rules->counting.formulas[i].parsed);
	if (is_used)
		strings_add(&catalog->gaps, warning);
}

static void describe(struct kernel_catalog *catalog, struct event_site *site)
{
	struct probe *probe = probe_of(site);
	if (site->refusal || catalog->request.depth == DEPTH_NAMES)
		return;
	probe->exit_points.may_replace = !probe->object;
	const char *refusal = probe->object && catalog->request.depth == DEPTH_ADDRESSES ?
				      place_addresses(catalog, probe) :
				      NULL;
	probe->has_namesakes = !probe->object && has_namesakes(catalog, probe->symbol);
	probe->has_clones = !probe->object && count_named(catalog, probe->symbol->name, true);
	find_prototype(catalog, probe);

	struct error *err = refusal ? NULL : probe_describe_fields(catalog, site);
	if (refusal || err)
		site->refusal = explain_refusal(probe, refusal ? refusal : err->message);
	else
		check_result_uses(catalog, site);
	// What is wrong for every function is not a wildcard's to pass over.
	site->is_named |= err && err->usage;
	error_destroy(err);
}

static void release(struct event_site *site)
{
	struct probe *probe = probe_of(site);
	strings_destroy(&probe->fetches);
	free(probe->prototype.parameters);
	free(probe->exit_points.items);
	free(probe->back_edges.items);
	free(probe);
}

const struct kernel_source probe_source = { NULL, list, describe, probes_attach, release };
