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
#include "cli/common/trace_input.h"
#include "kernel/attach/tracefs.h"
#include "kernel/catalog.h"

#define SOURCE_PREFIXES "kernel:|syscall:|sample:|kprobe:|kretprobe:|uprobe:|uretprobe:|usdt:"
#define TRACEPOINT_TYPE "btf_trace_"

static bool is_selector(const char *text)
{
	scoped(patterns_destroy) struct patterns patterns = { 0 };
	struct error *err = probe_is_definition(text) ? NULL : selector_parse(text, &patterns);
	bool is_valid = !err;
	error_destroy(err);
	return is_valid;
}

static void suggest_type(struct candidates *candidates, const struct event_type *type)
{
	if (!type->selectors) {
		struct substring name = event_type_name(type).name;
		suggest(candidates, "%.*s", (int)name.length, name.text);
		return;
	}
	const struct text selectors = { type->selectors, strlen(type->selectors), 0 };
	for (struct substring line = { 0 }; pattern_next(&selectors, &line);) {
		// A probe's event may have a name that "kernel:" cannot be followed by.
		scoped_free char *spelling = xstrndup(line.text, line.length);
		if (is_selector(spelling))
			suggest(candidates, "%s", spelling);
	}
}

void suggest_application_events(struct candidates *candidates, const struct event_origins *origins)
{
	scoped(declared_events_destroy) struct declared_events declared = { 0 };
	for (size_t i = 0; i < origins->programs.count; i++) {
		const char *name = origins->programs.items[i];
		scoped_free char *on_path = access(name, F_OK) == 0 ? NULL : program_find(name);
		error_destroy(declared_events_read_file(&declared, on_path ? on_path : name));
	}
	for (size_t i = 0; i < origins->pids.count; i++)
		error_destroy(declared_events_read_process(&declared, origins->pids.items[i]));
	if (!origins->programs.count && !origins->pids.count) {
		scoped_dir DIR *listing = dir_open(AT_FDCWD, "/proc");
		for (const char *name; (name = dir_next(listing));)
			if (strtoul(name, NULL, 10))
				error_destroy(declared_events_read_process(
					&declared, strtoul(name, NULL, 10)));
	}
	for (size_t i = 0; i < declared.count; i++)
		suggest_type(candidates, &declared.items[i]->type);
}

static void suggest_recorded(struct candidates *candidates, const struct event_origins *origins)
{
	scoped_free char **operands = xcalloc(origins->traces.count + 1, sizeof(*operands));
	for (size_t i = 0; i < origins->traces.count; i++)
		operands[i] = origins->traces.items[i];
	scoped(strings_destroy) struct strings paths;
	error_destroy(trace_input_find(&(struct trace_input){ 0 }, operands, &paths));
	struct reader *reader = reader_create(NULL, NULL);
	for (size_t i = 0; i < paths.count; i++)
		error_destroy(reader_add(reader, paths.items[i]));
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	for (size_t i = 0; i < count; i++)
		suggest_type(candidates, types[i]);
	reader_destroy(reader);
}

/*
 * Suggests the events of one kernel source, and returns whether it has any. It avoids
 * kernel_catalog_init(), which needs the privileges that sudo has yet to give.
 */
static bool suggest_source(struct candidates *candidates, const struct kernel_source *source)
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
			suggest_type(candidates, event_site_type(site));
		} else if (names_system) {
			suggest(candidates, "kernel:%s:%s", site->system, site->name);
			suggest(candidates, "tracepoint:%s:%s", site->system, site->name);
		} else {
			suggest(candidates, "%.*s", (int)strcspn(selectors, "\n"), selectors);
			suggest(candidates, "kernel:%s", site->name);
			suggest(candidates, "tracepoint:%s:", site->system);
		}
	}
	return catalog.sites.count;
}

/* Most users cannot read tracefs, but all can read BTF, which has a type for each tracepoint. */
static void suggest_tracepoints_of_btf(struct candidates *candidates)
{
	scoped(kernel_types_destroy) struct kernel_types types = { 0 };
	error_destroy(kernel_types_load(&types));
	for (uint32_t id = 1; types.btf && id < btf__type_cnt(types.btf); id++) {
		const char *name =
			btf__name_by_offset(types.btf, btf__type_by_id(types.btf, id)->name_off);
		if (name && text_has_prefix(name, TRACEPOINT_TYPE))
			suggest(candidates, "kernel:%s", name + strlen(TRACEPOINT_TYPE));
	}
}

/* This avoids kallsyms_read(), which needs the addresses that only root sees. */
static void suggest_kernel_functions(struct candidates *candidates, int prefix_length)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	char kind, name[512];
	while (file && fscanf(file, "%*s %c %511s%*[^\n]", &kind, name) == 2)
		if ((kind == 't' || kind == 'T') && !text_has_prefix(name, "__pfx_"))
			suggest(candidates, "%.*s%s", prefix_length, candidates->typed, name);
	if (file)
		fclose(file);
}

static bool is_callable(const struct symbol *symbol)
{
	return symbol->kind != SYMBOL_DATA && !strstr(symbol->name, ".cold");
}

/* An overloaded name needs its parameters, and one of an old version needs that version. */
static void suggest_functions(struct candidates *candidates, int prefix_length,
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
			suggest(candidates, "%.*s%s%s%s", prefix_length, candidates->typed,
				full ? full : plain, needs_version ? "@" : "",
				needs_version ? symbol->version : "");
	}
	string_map_destroy(&overloads, NULL);
}

static void suggest_probes_in_file(struct candidates *candidates,
				   const struct event_origins *origins, size_t prefix_length)
{
	const char *typed = candidates->typed, *colon = typed + prefix_length;
	scoped_free char *written = probe_take_file(&colon);
	if (!*colon) {
		suggest_paths(candidates, prefix_length, ":");
		return;
	}
	scoped_free char *file = typed_path(written);
	const struct lookup_context from = { origins->pids.count ? *origins->pids.items : 0,
					     origins->programs.count ? *origins->programs.items :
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
			suggest(candidates, "%.*s%s:%s", length, typed, markers[i].provider,
				markers[i].name);
	} else {
		suggest_functions(candidates, length, &object->symbols);
	}
}

static void suggest_selector(struct candidates *candidates, const struct event_origins *origins)
{
	const char *typed = candidates->typed;
	size_t prefix_length = strcspn(typed, ":") + 1;
	if (origins->reads_traces) {
		suggest_recorded(candidates, origins);
	} else if (text_has_prefix(typed, "syscall:")) {
		suggest_source(candidates, &syscall_source);
	} else if (text_has_prefix(typed, "kernel:") || text_has_prefix(typed, "tracepoint:")) {
		if (!suggest_source(candidates, &tracepoint_source))
			suggest_tracepoints_of_btf(candidates);
	} else if (text_has_prefix(typed, SAMPLE_PREFIX)) {
		suggest(candidates, SAMPLE_PREFIX "99hz");
		for (size_t i = 0; perf_event_spec_name(i); i++)
			suggest(candidates, SAMPLE_PREFIX "%s", perf_event_spec_name(i));
	} else if (probe_prefix_length(typed) && *typed == 'k') {
		suggest_kernel_functions(candidates, (int)prefix_length);
	} else if (probe_prefix_length(typed)) {
		suggest_probes_in_file(candidates, origins, prefix_length);
	} else {
		suggest_choices(candidates, SOURCE_PREFIXES);
		suggest_application_events(candidates, origins);
	}
}

/* Completes the typed name as if `prefix` had been typed before it. */
static void suggest_with_prefix(struct candidates *candidates, const struct event_origins *origins,
				const char *prefix)
{
	const char *name = candidates->typed;
	scoped_free char *whole = xasprintf("%s%s", prefix, name);
	candidates->typed = whole;
	suggest_selector(candidates, origins);
	candidates->typed = name;
}

void suggest_names_with_prefix(struct candidates *candidates, const char *prefix)
{
	suggest_with_prefix(candidates, &(struct event_origins){ 0 }, prefix);
}

void suggest_selectors(struct candidates *candidates, const struct event_origins *origins)
{
	scoped_free char *inherited = NULL;
	for (const char *comma; (comma = strchr(candidates->typed, ','));
	     candidates->typed = comma + 1) {
		scoped_free char *item = xstrndup(candidates->typed, comma - candidates->typed);
		const char *colon = strrchr(item, ':');
		if (!colon)
			continue;
		size_t length = probe_prefix_length(item);
		item[length ? length : (size_t)(colon + 1 - item)] = '\0';
		string_set(&inherited, item);
	}
	// A name with no colon inherits the provider or source of the item before it.
	if (inherited && !strchr(candidates->typed, ':'))
		suggest_with_prefix(candidates, origins, inherited);
	if (!inherited || strchr(candidates->typed, ':') || !candidates->rows.count)
		suggest_selector(candidates, origins);
}
