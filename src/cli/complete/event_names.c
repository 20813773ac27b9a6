#include "cli/complete/event_names.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/path.h"
#include "binary/event_notes.h"
#include "binary/file_lookup.h"
#include "binary/symbol_search.h"
#include "binary/usdt_markers.h"
#include "cli/common/read_traces.h"
#include "kernel/attach/tracefs.h"
#include "kernel/catalog.h"

#define SOURCE_WORDS "kernel:|syscall:|sample:|kprobe:|kretprobe:|uprobe:|uretprobe:|usdt:"
#define TRACEPOINT_TYPE "btf_trace_"

static bool is_selector(const char *text)
{
	scoped(patterns_destroy) struct patterns patterns = { 0 };
	struct error *err = probe_is_definition(text) ? NULL : selector_parse(text, &patterns);
	bool is_valid = !err;
	error_destroy(err);
	return is_valid;
}

static void offer_type(struct candidates *candidates, const struct event_type *type)
{
	if (!type->selectors) {
		struct substring name = event_type_name(type).name;
		offer(candidates, "%.*s", (int)name.length, name.text);
		return;
	}
	const struct text selectors = { type->selectors, strlen(type->selectors), 0 };
	for (struct substring line = { 0 }; pattern_next(&selectors, &line);) {
		// A probe's event may have a name that "kernel:" cannot be followed by.
		scoped_free char *spelling = xstrndup(line.text, line.length);
		if (is_selector(spelling))
			offer(candidates, "%s", spelling);
	}
}

void offer_application_events(struct candidates *candidates, const struct event_places *places)
{
	scoped(declared_events_destroy) struct declared_events declared = { 0 };
	for (size_t i = 0; i < places->programs.count; i++) {
		const char *name = places->programs.items[i];
		scoped_free char *on_path = access(name, F_OK) == 0 ? NULL : program_find(name);
		error_destroy(declared_events_read_file(&declared, on_path ? on_path : name));
	}
	for (size_t i = 0; i < places->pids.count; i++)
		error_destroy(declared_events_read_process(&declared, places->pids.items[i]));
	if (!places->programs.count && !places->pids.count) {
		scoped_dir DIR *listing = dir_open(AT_FDCWD, "/proc");
		for (const char *name; (name = dir_next(listing));)
			if (strtoul(name, NULL, 10))
				error_destroy(declared_events_read_process(
					&declared, strtoul(name, NULL, 10)));
	}
	for (size_t i = 0; i < declared.count; i++)
		offer_type(candidates, &declared.items[i]->type);
}

static void offer_recorded(struct candidates *candidates, const struct event_places *places)
{
	scoped_free char **operands = xcalloc(places->traces.count + 1, sizeof(*operands));
	for (size_t i = 0; i < places->traces.count; i++)
		operands[i] = places->traces.items[i];
	scoped(strings_destroy) struct strings paths;
	error_destroy(reading_find_traces(&(struct read_request){ 0 }, operands, &paths));
	struct reader *reader = reader_create(NULL, NULL);
	for (size_t i = 0; i < paths.count; i++)
		error_destroy(reader_add(reader, paths.items[i]));
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	for (size_t i = 0; i < count; i++)
		offer_type(candidates, types[i]);
	reader_destroy(reader);
}

/* Not by kernel_catalog_init(), which wants the privileges that sudo has yet to give. */
static bool offer_source(struct candidates *candidates, const struct kernel_source *source)
{
	scoped(kernel_catalog_destroy) struct kernel_catalog catalog = { .kernel.tracefs_fd = -1 };
	struct error *err =
		source == &tracepoint_source ? tracefs_open(&catalog.kernel.tracefs_fd) : NULL;
	error_destroy(err ? err : source->list(&catalog));
	bool names_system = strchr(strchr(candidates->typed, ':') + 1, ':');
	for (size_t i = 0; i < catalog.sites.count; i++) {
		const struct event_site *site = &catalog.sites.items[i];
		const char *selectors = event_site_type(site)->selectors;
		if (site->why_untraceable)
			continue;
		if (!site->system) {
			offer_type(candidates, event_site_type(site));
		} else if (names_system) {
			offer(candidates, "kernel:%s:%s", site->system, site->name);
			offer(candidates, "tracepoint:%s:%s", site->system, site->name);
		} else {
			offer(candidates, "%.*s", (int)strcspn(selectors, "\n"), selectors);
			offer(candidates, "kernel:%s", site->name);
			offer(candidates, "tracepoint:%s:", site->system);
		}
	}
	return catalog.sites.count;
}

/* Most users cannot read tracefs, but all can read BTF, which has a type for each tracepoint. */
static void offer_tracepoints_of_btf(struct candidates *candidates)
{
	scoped(kernel_types_destroy) struct kernel_types types = { 0 };
	error_destroy(kernel_types_load(&types));
	for (uint32_t id = 1; types.btf && id < btf__type_cnt(types.btf); id++) {
		const char *name =
			btf__name_by_offset(types.btf, btf__type_by_id(types.btf, id)->name_off);
		if (name && text_has_prefix(name, TRACEPOINT_TYPE))
			offer(candidates, "kernel:%s", name + strlen(TRACEPOINT_TYPE));
	}
}

/* Not by kallsyms_read(), which needs the addresses that only root sees. */
static void offer_kernel_functions(struct candidates *candidates, int word_length)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	char kind, name[512];
	while (file && fscanf(file, "%*s %c %511s%*[^\n]", &kind, name) == 2)
		if ((kind == 't' || kind == 'T') && !text_has_prefix(name, "__pfx_"))
			offer(candidates, "%.*s%s", word_length, candidates->typed, name);
	if (file)
		fclose(file);
}

static bool is_callable(const struct symbol *symbol)
{
	return symbol->kind != SYMBOL_DATA && !strstr(symbol->name, ".cold");
}

/* An overloaded name needs its parameters, and one of an old version needs that version. */
static void offer_functions(struct candidates *candidates, int prefix_length,
			    const struct symbol_table *table)
{
	const struct symbol *end = table->items + table->count;
	struct string_map overloads = { 0 };
	for (const struct symbol *symbol = table->items; symbol < end; symbol++)
		if (is_callable(symbol))
			overloads_note(&overloads, symbol);
	for (const struct symbol *symbol = table->items; symbol < end; symbol++) {
		scoped_free char *plain = symbol_plain_name(symbol);
		scoped_free char *full =
			overloads_have(&overloads, plain) ? symbol_full_name(symbol) : NULL;
		// Where the name also has a current version, that is what the user most likely
		// wants.
		bool needs_version = symbol->is_old_version && symbol->version &&
				     !symbol_table_find(table, symbol->name);
		if (is_callable(symbol))
			offer(candidates, "%.*s%s%s%s", prefix_length, candidates->typed,
			      full ? full : plain, needs_version ? "@" : "",
			      needs_version ? symbol->version : "");
	}
	string_map_destroy(&overloads, NULL);
}

static void offer_places_in_file(struct candidates *candidates, const struct event_places *places,
				 size_t word_length)
{
	const char *typed = candidates->typed, *colon = typed + word_length;
	scoped_free char *written = probe_take_file(&colon);
	if (!*colon) {
		offer_paths(candidates, word_length, ":");
		return;
	}
	scoped_free char *file = typed_path(written);
	const struct lookup_context from = { places->pids.count ? *places->pids.items : 0,
					     places->programs.count ? *places->programs.items :
								      NULL };
	scoped(objects_destroy) struct elf_objects objects = { 0 };
	struct elf_object *object;
	struct error *err = object_locate(&objects, file, from, &object);
	int length = (int)(colon + 1 - typed);
	if (err) {
		error_destroy(err);
	} else if (text_has_prefix(typed, "usdt:")) {
		size_t count;
		scoped_free struct usdt_marker *markers = usdt_markers_read(object, &count);
		for (size_t i = 0; i < count; i++)
			offer(candidates, "%.*s%s:%s", length, typed, markers[i].provider,
			      markers[i].name);
	} else {
		offer_functions(candidates, length, &object->symbols);
	}
}

static void offer_selector(struct candidates *candidates, const struct event_places *places)
{
	const char *typed = candidates->typed;
	size_t word_length = strcspn(typed, ":") + 1;
	if (places->reads_traces) {
		offer_recorded(candidates, places);
	} else if (text_has_prefix(typed, "syscall:")) {
		offer_source(candidates, &syscall_source);
	} else if (text_has_prefix(typed, "kernel:") || text_has_prefix(typed, "tracepoint:")) {
		if (!offer_source(candidates, &tracepoint_source))
			offer_tracepoints_of_btf(candidates);
	} else if (text_has_prefix(typed, SAMPLE_PREFIX)) {
		offer(candidates, SAMPLE_PREFIX "99hz");
		for (size_t i = 0; perf_event_spec_name(i); i++)
			offer(candidates, SAMPLE_PREFIX "%s", perf_event_spec_name(i));
	} else if (probe_prefix_length(typed) && *typed == 'k') {
		offer_kernel_functions(candidates, (int)word_length);
	} else if (probe_prefix_length(typed)) {
		offer_places_in_file(candidates, places, word_length);
	} else {
		offer_choices(candidates, SOURCE_WORDS);
		offer_application_events(candidates, places);
	}
}

/* As if the word had been typed ahead of the name. */
static void offer_after(struct candidates *candidates, const struct event_places *places,
			const char *word)
{
	const char *name = candidates->typed;
	scoped_free char *whole = xasprintf("%s%s", word, name);
	candidates->typed = whole;
	offer_selector(candidates, places);
	candidates->typed = name;
}

void offer_names_of(struct candidates *candidates, const char *word)
{
	offer_after(candidates, &(struct event_places){ 0 }, word);
}

void offer_selectors(struct candidates *candidates, const struct event_places *places)
{
	scoped_free char *kept = NULL;
	for (const char *comma; (comma = strchr(candidates->typed, ','));
	     candidates->typed = comma + 1) {
		scoped_free char *item = xstrndup(candidates->typed, comma - candidates->typed);
		const char *colon = strrchr(item, ':');
		if (!colon)
			continue;
		size_t length = probe_prefix_length(item);
		item[length ? length : (size_t)(colon + 1 - item)] = '\0';
		string_set(&kept, item);
	}
	// A name with no colon keeps what came before the previous one.
	if (kept && !strchr(candidates->typed, ':'))
		offer_after(candidates, places, kept);
	if (!kept || strchr(candidates->typed, ':') || !candidates->rows.count)
		offer_selector(candidates, places);
}
