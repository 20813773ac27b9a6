/* From what the rules ask for, to places in files and in the kernel. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/nearest.h"
#include "event/match.h"
#include "kernel/links.h"
#include "kernel/probe.h"
#include "symbols/debug_info.h"
#include "symbols/locate.h"
#include "symbols/markers.h"
#include "symbols/resolver.h"

struct finder {
	struct kernel_catalog *catalog;
	const struct rule *rule;
	const struct probe_spec *spec;
	uint32_t pid;
	struct map *known; /* the points' indexes plus 1 */
	size_t count;	   /* that this spec has led to */
};

static struct code_reader *reader_for(struct kernel_catalog *catalog, const struct object *object)
{
	struct code_reader *reader = map_get(&catalog->code_readers, (uintptr_t)object);
	if (!reader)
		map_put(&catalog->code_readers, (uintptr_t)object,
			reader = code_reader_create(object));
	return reader;
}

static void add_spec(struct point *point, const struct probe_spec *spec)
{
	struct probe *probe = probe_of(point);
	point->is_named |= !probe_spec_is_wild(spec);
	probe->has_defaults |= !spec->is_definition || !spec->fetches.count;
	for (size_t i = 0; i < spec->fetches.count; i++)
		if (!strings_have(&probe->fetches, spec->fetches.items[i]))
			strings_add(&probe->fetches, spec->fetches.items[i]);
	for (int half = 0; half < HALVES; half++) {
		struct event_type *type = &point->events[half].type;
		scoped_free char *before = type->spellings;
		type->spellings = before ? xasprintf("%s%s\n", before, spec->text) : NULL;
		type->is_resolved = true;
	}
}

/* Rules that name one place by one name share its point. */
static void add_point(struct finder *finder, struct probe found, const char *name,
		      const char *place, const char *refusal)
{
	const struct probe_spec *spec = finder->spec;
	struct points *points = &finder->catalog->points;
	name = spec->name ? spec->name : name;
	uint64_t key = found.address * 31 + (uintptr_t)found.object + spec->form + text_hash(name) +
		       (spec->group ? 3 * text_hash(spec->group) : 0);
	size_t index = (uintptr_t)map_get(finder->known, key);
	if (!index) {
		scoped_free char *own = xasprintf(
			"%s%s", name, spec->form == PROBE_PAIR ? half_suffix(HALF_ENTRY) : "");
		scoped_free char *selector = probe_spell(
			spec->target, spec->form, found.object ? found.object->path : NULL, place);
		selector[strcspn(selector, "\n")] = '\0';
		scoped_free char *spellings = xasprintf("%s\n", selector);
		struct point *point = points_add(points, &probe_source,
						 spec->form == PROBE_PAIR ? HALF_ENTRY : HALF_WHOLE,
						 own, spellings);
		found.target = spec->target;
		found.form = spec->form;
		found.site = found.address;
		found.is_definition = spec->is_definition;
		found.group = spec->group ? spec->group : found.group;
		point->detail = memcpy(xcalloc(1, sizeof(found)), &found, sizeof(found));
		point->refusal = refusal ?
					 xstrdup(refusal) :
				 strlen(own) > EVENT_NAME_MAX ?
					 xasprintf("an event's name, with any _entry, has at most "
						   "%d bytes; give a shorter one with --event-name",
						   EVENT_NAME_MAX) :
					 NULL;
		map_put(finder->known, key, (void *)(uintptr_t)(index = points->count));
	}
	struct point *point = &points->items[index - 1];
	add_spec(point, spec);
	finder->count += !rule_excludes(finder->rule, point_type(point), HALF_WHOLE);
}

/* As the kernel would call it. */
static char *defined_name(const struct probe_spec *spec, const struct probe *probe)
{
	char letter = spec->form == PROBE_HIT ? 'p' : 'r';
	uint64_t offset = 0;
	if (!probe->object)
		return spec->symbol ?
			       xasprintf("%c_%s_%" PRIu64, letter, spec->symbol, spec->offset) :
			       xasprintf("%c_0x%" PRIx64, letter, spec->offset);
	object_offset_of(probe->object, probe->address, 0, &offset);
	const char *file = basename(probe->object->path);
	return xasprintf("p_%.*s_0x%" PRIx64, (int)strcspn(file, ".-_"), file, offset);
}

/* The kernel adds to it, so any other place would be harmed. */
static bool is_semaphore(const struct object *object, uint64_t offset)
{
	size_t count = 0;
	scoped_free struct marker *markers = object ? markers_read(object, &count) : NULL;
	uint64_t own;
	for (size_t i = 0; i < count; i++)
		if (markers[i].semaphore &&
		    object_offset_of(object, markers[i].semaphore, PF_W, &own) && own == offset)
			return true;
	return false;
}

static void add_function(struct finder *finder, struct object *object, const struct symbol *symbol,
			 uint64_t address)
{
	const struct probe_spec *spec = finder->spec;
	struct probe probe = {
		.object = object, .address = address, .symbol = symbol, .semaphore = spec->semaphore
	};
	const char *refusal = NULL;
	struct extent extent = { symbol ? symbol->address : 0, 0 };
	probe.is_resolver = spec->symbol && symbol->kind == SYMBOL_RESOLVER;
	if (probe.is_resolver && finder->catalog->request.depth == DEPTH_SITES) {
		refusal = resolver_follow(&finder->catalog->objects, object, symbol->address,
					  finder->pid, &extent.start);
		probe.address = extent.start + spec->offset;
	} else if (object && !spec->symbol) {
		object_function_at(object, address, &extent);
	} else if (spec->symbol && spec->offset) {
		const struct symbol *holder = symbol_table_at(
			object ? &object->symbols : &finder->catalog->kallsyms, address);
		refusal = holder && holder->address == symbol->address ?
				  NULL :
				  "the offset is past the function's end";
	}
	if (spec->semaphore && !is_semaphore(object, spec->semaphore))
		refusal = "no marker of the file has its semaphore at that offset";
	probe.is_start = probe.address == extent.start;
	if (!refusal && spec->form != PROBE_HIT && !probe.is_start)
		refusal = "a return probe takes a whole function, and this is not the start of one";

	scoped_free char *plain = symbol ? symbol_plain_name(symbol) : NULL;
	scoped_free char *name =
		spec->is_definition || !symbol ?
			defined_name(spec, &probe) :
			xstrdup(spec->symbol && !probe_spec_is_wild(spec) ? spec->symbol : plain);
	scoped_free char *place =
		!symbol	       ? xasprintf("0x%" PRIx64, spec->offset) :
		probe.is_start ? xasprintf(strchr(plain, '*') ? "\"%s\"" : "%s", plain) :
				 xasprintf("%s+0x%" PRIx64, plain, probe.address - extent.start);
	add_point(finder, probe, name, place, refusal);
}

static struct error *find_functions(struct finder *finder, struct object *object)
{
	const struct probe_spec *spec = finder->spec;
	const struct symbol_table *table = object ? &object->symbols : &finder->catalog->kallsyms;
	if (!spec->symbol) {
		uint64_t address = spec->offset;
		if (object ? !object_address_of(object, spec->offset, &address) :
			     !symbol_table_at(table, address))
			return error_usage("0x%" PRIx64 " is not in %s", spec->offset,
					   object ? "what the file loads" : "the kernel's code");
		add_function(finder, object, symbol_table_at(table, address), address);
		return NULL;
	}

	// A kernel's module is to its symbols as a version.
	scoped_free char *typed = !object && spec->file ?
					  xasprintf("%s@%s", spec->symbol, spec->file) :
					  xstrdup(spec->symbol);
	struct symbol_matches matches;
	struct error *err = symbol_table_match(table, typed, probe_spec_is_wild(spec), &matches);
	for (size_t i = 0; !err && i < matches.count; i++)
		add_function(finder, object, matches.items[i],
			     matches.items[i]->address + spec->offset);
	free(matches.items);
	return err;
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
		nearest_offer(&nearest, name);
		if (!pattern_matches_word(word_of_string(spec->symbol), word_of_string(name)))
			continue;
		struct probe probe = { .object = object,
				       .address = markers[i].address,
				       .marker_arguments = markers[i].arguments,
				       .group = markers[i].provider };
		bool is_sound =
			!markers[i].semaphore ||
			object_offset_of(object, markers[i].semaphore, PF_W, &probe.semaphore);
		add_point(finder, probe, name, name,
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

static struct error *find_in_file(struct finder *finder)
{
	const struct catalog_request *request = &finder->catalog->request;
	struct object *object;
	struct error *err = object_locate(&finder->catalog->objects, finder->spec->file,
					  (struct viewpoint){ finder->pid, request->command },
					  &object);
	if (err)
		return err;
	return finder->spec->target == PROBE_MARKER ? find_markers(finder, object) :
						      find_functions(finder, object);
}

static struct error *find(struct finder *finder)
{
	struct kernel_catalog *catalog = finder->catalog;
	struct error *err = NULL;
	if (finder->spec->target == PROBE_KERNEL) {
		if (catalog->request.depth == DEPTH_SITES)
			err = probes_check_support(false);
		if (!err && !catalog->kallsyms.count)
			err = kallsyms_read(&catalog->kallsyms);
		return err ? err : find_functions(finder, NULL);
	}

	// It is enough that one of the processes has it.
	const struct numbers *pids = catalog->request.pids;
	size_t most = 0;
	bool found = false;
	for (size_t i = 0; !i || (pids && i < pids->count); i++) {
		finder->pid = pids && pids->count ? pids->items[i] : 0;
		finder->count = 0;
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
	struct error *err = NULL;
	for (const struct rule *rule = rules->items; rule < rules->items + rules->count; rule++) {
		for (size_t i = 0; i < rule->names.probe_count && !err; i++) {
			struct finder finder = { catalog, rule, &rule->names.probes[i],
						 .known = &known };
			err = find(&finder);
			if (!err && finder.count > PROBES_MAX &&
			    catalog->request.depth == DEPTH_SITES)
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
	return err;
}

static void find_kernel_prototype(const struct kernel_catalog *catalog, struct probe *probe)
{
	// BTF may know it only by another of its names.
	const struct symbol_table *table = &catalog->kallsyms;
	const struct symbol *symbol = probe->symbol;
	while (symbol > table->items && symbol[-1].address == probe->address)
		symbol--;
	for (; symbol < table->items + table->count && symbol->address == probe->address; symbol++)
		if (!symbol->version &&
		    types_prototype(&catalog->kernel.types, symbol->name, &probe->prototype))
			return;
}

static const char *place_sites(struct kernel_catalog *catalog, struct probe *probe)
{
	struct code_reader *reader = reader_for(catalog, probe->object);
	if (probe->is_start)
		probe->site = code_entry_site(reader, probe->address);
	const char *refusal = code_check_site(reader, probe->site,
					      probe->is_start || probe->target == PROBE_MARKER);
	if (!refusal && probe->is_start)
		code_find_ways_back(reader, probe->address, probe->site, &probe->ways_back);
	if (refusal || probe->form == PROBE_HIT)
		return refusal;
	// A resolver's choice is the C library's own code.
	probe->ways_out.may_replace = probe->is_resolver &&
				      code_is_harmless(reader, probe->symbol->name);
	return probe->ways_out.may_replace ?
		       NULL :
		       code_find_ways_out(reader, probe->address, &probe->ways_out);
}

static void describe(struct kernel_catalog *catalog, struct point *point)
{
	struct probe *probe = probe_of(point);
	if (point->refusal || catalog->request.depth == DEPTH_NAMES)
		return;
	probe->ways_out.may_replace = !probe->object;
	const char *refusal = probe->object && catalog->request.depth == DEPTH_SITES ?
				      place_sites(catalog, probe) :
				      NULL;
	if (probe->is_start && !probe->object)
		find_kernel_prototype(catalog, probe);
	else if (probe->is_start &&
		 !(probe->is_resolver && probe->address == probe->symbol->address) &&
		 !debug_info_prototype(probe->object, probe->address, &probe->prototype))
		probe->prototype = (struct prototype){ 0 };

	struct error *err = refusal ? NULL : probe_describe_fields(catalog, point);
	if (refusal || err)
		point->refusal = xstrdup(refusal ? refusal : err->message);
	// What is wrong for every function is not a wildcard's to pass over.
	point->is_named |= err && err->usage;
	error_destroy(err);
}

static void release(struct point *point)
{
	struct probe *probe = probe_of(point);
	strings_destroy(&probe->fetches);
	free(probe->prototype.parameters);
	free(probe->ways_out.items);
	free(probe->ways_back.items);
	free(probe);
}

const struct source probe_source = { NULL, list, describe, probes_attach, release };
