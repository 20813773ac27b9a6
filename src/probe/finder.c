#include "probe/finder.h"

#include <stdlib.h>

#include "base/memory.h"

struct code_reader *catalog_code_reader(struct kernel_catalog *catalog,
					const struct elf_object *object)
{
	struct code_reader *reader = map_get(&catalog->code_readers, (uintptr_t)object);
	if (!reader)
		map_put(&catalog->code_readers, (uintptr_t)object,
			reader = code_reader_create(object));
	return reader;
}

/* Merges a spec's fetches and its selector into a site. */
static void add_spec(struct event_site *site, const struct probe_spec *spec)
{
	struct probe *probe = probe_of(site);
	site->is_named |= !probe_spec_has_wildcard(spec) && !probe->is_one_of_several;
	probe->has_default_fields |= !spec->is_definition || !spec->fetches.count;
	for (size_t i = 0; i < spec->fetches.count; i++)
		if (!strings_have(&probe->fetches, spec->fetches.items[i]))
			strings_add(&probe->fetches, spec->fetches.items[i]);
	for (int phase = 0; phase < PHASES; phase++) {
		struct event_type *type = &site->events[phase].type;
		scoped_free char *before = type->selectors;
		type->selectors = before ? xasprintf("%s%s\n", before, spec->text) : NULL;
		type->is_resolved = true;
	}
}

/* Returns the selectors that name a place, each followed by a newline. The caller frees them. */
static char *selectors_of_place(const struct probe_spec *spec, const struct elf_object *object,
				const char *place, const char *alias)
{
	const char *file = object ? object->path : NULL;
	scoped_free char *selector = probe_format_selector(spec->target, spec->form, file, place);
	scoped_free char *quoted = alias ? probe_quote_symbol(alias) : NULL;
	if (!quoted || strcmp(quoted, place) == 0)
		return xasprintf("%s\n", selector);
	scoped_free char *other = probe_format_selector(spec->target, spec->form, file, quoted);
	return xasprintf("%s\n%s\n", selector, other);
}

bool finder_excludes(const struct probe_finder *finder, const struct elf_object *object,
		     const char *name, const char *place)
{
	scoped_free char *quoted = probe_quote_symbol(place);
	scoped_free char *selectors = selectors_of_place(finder->spec, object, quoted, NULL);
	return rule_excludes(finder->rule,
			     &(struct event_type){ (char *)name, .selectors = selectors },
			     PHASE_INSTANT);
}

void finder_add_site(struct probe_finder *finder, struct probe found, const char *name,
		     const char *place, const char *alias, const char *why_untraceable)
{
	const struct probe_spec *spec = finder->spec;
	struct event_sites *sites = &finder->catalog->sites;
	name = spec->name ? spec->name : name;
	// Specs that name one place by one name share its site. The DWARF entry is part of the key,
	// because two inlined calls can begin at one address.
	scoped_free char *identity = xasprintf("%p %p %d %s\n%s", (void *)found.object,
					       found.inlined.entry.addr, spec->form,
					       spec->group ? spec->group : "", name);
	struct string_map_entry *known =
		string_map_enter(&finder->known, tagged_key(identity, found.address));
	if (!known->value) {
		scoped_free char *event_name = xasprintf(
			"%s%s", name, spec->form == PROBE_PAIR ? phase_suffix(PHASE_ENTRY) : "");
		scoped_free char *selectors = selectors_of_place(spec, found.object, place, alias);
		struct event_site *site =
			event_sites_add(sites, finder->source,
					spec->form == PROBE_PAIR ? PHASE_ENTRY : PHASE_INSTANT,
					event_name, selectors);
		found.target = spec->target;
		found.form = spec->form;
		found.probe_address = found.address;
		found.is_definition = spec->is_definition;
		found.group = spec->group ? spec->group : found.group;
		site->source_data = memcpy(xcalloc(1, sizeof(found)), &found, sizeof(found));
		site->why_untraceable =
			why_untraceable ?
				xstrdup(why_untraceable) :
			strlen(event_name) > EVENT_NAME_MAX ?
				xasprintf("an event's name, with any _entry, has at most %d bytes; "
					  "give a shorter one with --event-name",
					  EVENT_NAME_MAX) :
				NULL;
		known->value = (void *)(uintptr_t)sites->count;
	}
	struct event_site *site = &sites->items[(uintptr_t)known->value - 1];
	add_spec(site, spec);
	finder->count += !probe_is_inlined(&found) &&
			 !rule_excludes(finder->rule, event_site_type(site), PHASE_INSTANT);
}

void finder_finish(struct probe_finder *finder)
{
	string_map_destroy(&finder->known, NULL);
	finder->catalog->misses_calls |= probe_gaps_miss_calls(&finder->gaps);
	probe_gaps_flush(&finder->gaps, &finder->catalog->coverage_warnings);
}

void probe_site_release(struct event_site *site)
{
	struct probe *probe = probe_of(site);
	strings_destroy(&probe->fetches);
	free(probe->prototype.parameters);
	free(probe->exit_points.items);
	free(probe->back_edges.items);
	free(probe->points.items);
	free(probe);
}

char *probe_describe_failure(const struct probe *probe, const char *reason)
{
	if (!probe->is_one_of_several && !probe_is_inlined(probe))
		return xstrdup(reason);
	scoped_free char *holder = probe->symbol ? symbol_plain_name(probe->symbol) : xstrdup("?");
	return xasprintf(probe_is_inlined(probe) ? "its inlined copy in '%s' is left out: %s" :
						   "its copy '%s' is left out: %s",
			 holder, reason);
}
