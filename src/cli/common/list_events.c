#include "cli/common/list_events.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/document.h"
#include "base/escape.h"
#include "base/file.h"
#include "base/path.h"
#include "base/units.h"
#include "cli/common/results.h"
#include "cli/common/rule_advice.h"
#include "cli/common/terminal.h"
#include "event/level.h"
#include "kernel/catalog.h"
#include "probe/print_definition.h"
#include "runtime/event/context.h"
#include "target/preload_env.h"

/* One line of the list. */
struct list_entry {
	const struct event_type *type;
	const char *object;	     /* the file that declares the event, or NULL */
	uint32_t pid;		     /* the process that has loaded that file, or 0 */
	const char *why_untraceable; /* why the event cannot be traced, or NULL */
};

/* Returns the selector to show for a kernel event: the one that names its system, or the first. */
static struct substring main_selector(const struct event_type *type)
{
	const char *second = strchr(type->selectors, '\n') + 1;
	const char *line = text_has_prefix(second, "kernel:") ? second : type->selectors;
	return (struct substring){ line, strcspn(line, "\n") };
}

static void print_entry_json(struct text *out, const struct list_entry *entry)
{
	const struct event_type *type = entry->type;
	scoped_free char *pair = type->phase ? event_type_phase_name(type, PHASE_INSTANT) : NULL;
	struct substring selector = type->selectors ? main_selector(type) :
						      event_type_name(type).name;
	scoped_free char *selector_text = xstrndup(selector.text, selector.length);
	struct document document = { out, .format = DOCUMENT_JSON };
	document_open_object(&document, NULL);
	document_text(&document, "name", type->name);
	document_text(&document, "selector", selector_text);
	document_text(&document, "pair", pair);
	document_optional(&document, "level", type->level != LEVEL_ANY, type->level);
	document_open_list(&document, "fields");
	for (size_t i = 0; i < type->field_count; i++) {
		scoped_text struct text described = { 0 };
		field_type_describe(&described, type->fields[i].type);
		document_open_object(&document, NULL);
		document_text(&document, "name", type->fields[i].name);
		document_text(&document, "type", text_string(&described));
		document_close(&document);
	}
	document_close(&document);
	document_text(&document, "object", entry->object);
	document_optional(&document, "pid", entry->pid, entry->pid);
	document_text(&document, "unavailable", entry->why_untraceable);
	document_close(&document);
}

static void print_entry_text(struct text *out, const struct list_entry *entry, bool with_fields)
{
	const struct event_type *type = entry->type;
	escape_terminal(out, type->name, strlen(type->name));
	text_printf(out, "%*s ", MAX((type->selectors ? 40 : 32) - (int)strlen(type->name), 0), "");
	if (type->selectors)
		escape_terminal(out, main_selector(type).text, main_selector(type).length);
	else
		text_printf(out, "%-*s", entry->object ? 15 : 0, level_name(type->level));
	if (entry->object)
		escape_terminal(out, entry->object, strlen(entry->object));
	if (entry->why_untraceable)
		text_printf(out, "  (cannot be traced: %s)", entry->why_untraceable);
	text_putc(out, '\n');

	for (size_t i = 0; with_fields && i < type->field_count; i++) {
		text_puts(out, "    ");
		escape_terminal(out, type->fields[i].name, strlen(type->fields[i].name));
		text_puts(out, ": ");
		field_type_describe(out, type->fields[i].type);
		text_putc(out, '\n');
	}
}

static void list_context(struct text *out, bool json, const char *name, struct field_type type,
			 bool applications, bool kernel)
{
	scoped_text struct text described = { 0 };
	field_type_describe(&described, type);
	if (!json) {
		text_printf(out, "%-16s %-7s %s%s%s\n", name, text_string(&described),
			    applications ? "applications" : "", applications && kernel ? ", " : "",
			    kernel ? "kernel" : "");
		return;
	}
	struct document document = { out, .format = DOCUMENT_JSON };
	document_open_object(&document, NULL);
	document_text(&document, "name", name);
	document_text(&document, "type", text_string(&described));
	document_bool(&document, "applications", applications);
	document_bool(&document, "kernel", kernel);
	document_close(&document);
}

void list_contexts(struct text *out, bool json)
{
	for (int context = 0; context < CONTEXT_COUNT; context++)
		list_context(out, json, context_table[context].name, context_table[context].type,
			     CONTEXTS_OF_APPLICATIONS & CONTEXT_BIT(context),
			     CONTEXTS_OF_KERNEL & CONTEXT_BIT(context));
	const struct field_type addresses = { SHAPE_ARRAY, STYLE_HEX, 8, false };
	list_context(out, json, "callstack-user", addresses, true, true);
	list_context(out, json, "callstack-kernel", addresses, false, true);
	list_context(out, json, "perf:thread:NAME", (struct field_type)TYPE_U64, true, false);
	list_context(out, json, "perf:cpu:NAME", (struct field_type)TYPE_U64, false, true);
}

static void print_entry(struct events_request *request, const struct list_entry *entry)
{
	if (request->json)
		print_entry_json(&request->text, entry);
	else
		print_entry_text(&request->text, entry, request->fields);
}

static void print_heading(struct text *out, uint32_t pid)
{
	scoped_free char *name = file_read_system("/proc/%u/comm", pid);
	text_printf(out, "process %u (", pid);
	if (name && *name)
		escape_terminal(out, name, strlen(name) - 1);
	text_puts(out, "):\n");
}

/* Prints the declared events from the index `first` on, which one file or process has added. */
static void print_since(struct events_request *request, size_t first, uint32_t pid)
{
	if (first == request->declared.count)
		return;
	struct declared_events added = { request->declared.items + first,
					 request->declared.count - first };
	declared_events_sort(&added);
	bool needs_heading = pid && request->pids.count != 1 && !request->json;
	for (size_t i = 0; i < added.count; i++) {
		if (!rules_select_type(&request->rules, &added.items[i]->type))
			continue;
		if (needs_heading)
			print_heading(&request->text, pid);
		needs_heading = false;
		bool with_object = request->json || pid || request->shows_objects;
		print_entry(request,
			    &(struct list_entry){ &added.items[i]->type,
						  with_object ? added.items[i]->object : NULL, pid,
						  NULL });
	}
}

static int compare_sites(const void *a, const void *b)
{
	const struct event_site *x = *(const struct event_site *const *)a,
				*y = *(const struct event_site *const *)b;
	int order = strcmp(x->source->prefix ? x->source->prefix : "~",
			   y->source->prefix ? y->source->prefix : "~");
	if (!order && x->source == &probe_source)
		order = (int)probe_of(y)->target - (int)probe_of(x)->target;
	order = order ? order : strcmp(x->system ? x->system : "", y->system ? y->system : "");
	order = order ? order :
			strcmp(event_site_type(x)->selectors, event_site_type(y)->selectors);
	return order ? order : strcmp(event_site_type(y)->name, event_site_type(x)->name);
}

static void print_site(struct events_request *request, const struct event_site *site)
{
	if (request->definitions && site->why_untraceable) {
		warn(error_new("cannot trace '%s': %s", event_site_type(site)->name,
			       site->why_untraceable));
	} else if (request->definitions) {
		scoped_text struct text lines = { 0 };
		probe_print_definitions(&lines, site);
		for (struct substring line = { 0 }; pattern_next(&lines, &line);
		     text_putc(&request->text, '\n'))
			escape_terminal(&request->text, line.text, line.length);
	}
	for (int phase = PHASE_INSTANT; phase <= PHASE_EXIT && !request->definitions; phase++) {
		struct event_type type = site->events[phase].type;
		type.field_count = kernel_event_recorded_count(&site->events[phase]);
		if (type.name)
			print_entry(request,
				    &(struct list_entry){ &type, .why_untraceable =
									 site->why_untraceable });
	}
}

/* A marker or a function may have many attach points, but is listed only once. */
static bool repeats(const struct event_site *site, const struct event_site *before)
{
	return site->source == &probe_source && compare_sites(&site, &before) == 0;
}

/*
 * Lists the kernel events and probes that `rules` select. `is_whole_file` says that these are all
 * the functions of a file, which are too many to look up their fields unless --fields asks for it.
 */
static struct error *list_kernel(struct events_request *request, const struct rules *rules,
				 bool is_whole_file)
{
	enum catalog_depth depth = request->definitions ? DEPTH_ADDRESSES :
				   request->fields || (request->json && !is_whole_file) ?
							  DEPTH_FIELDS :
							  DEPTH_NAMES;
	scoped(kernel_catalog_destroy) struct kernel_catalog catalog;
	struct error *err = kernel_catalog_init(
		&catalog, &(struct catalog_request){ rules, depth, .pids = &request->pids });
	scoped_free const struct event_site **sites = NULL;
	size_t count = 0;
	for (size_t i = 0; !err && i < catalog.sites.count; i++) {
		const struct event_site *site = &catalog.sites.items[i];
		if (site->is_selected && request->definitions && site->source != &probe_source)
			err = error_usage("only probes have definitions, and '%s' is not a probe",
					  event_site_type(site)->name);
		else if (site->is_selected && site->why_untraceable && site->is_named &&
			 site->source == &probe_source)
			err = error_usage("cannot trace '%s': %s", event_site_type(site)->name,
					  site->why_untraceable);
		else if (site->is_selected)
			*array_push(sites, count) = site;
	}
	if (count)
		qsort(sites, count, sizeof(*sites), compare_sites);
	for (size_t i = 0; !err && i < count; i++)
		if (!i || request->definitions || !repeats(sites[i], sites[i - 1]))
			print_site(request, sites[i]);
	if (!err)
		kernel_catalog_warn_of_gaps(&catalog, warn);
	return err;
}

static struct error *list_probes_of(struct events_request *request, const char *path)
{
	scoped(rules_destroy) struct rules rules = RULES_INIT;
	scoped_free char *file = realpath(path, NULL);
	scoped_free char *quoted = probe_quote_file(file ? file : path, false);
	scoped_free char *selector = xasprintf("usdt:%s:*,uprobe:%s:*", quoted, quoted);
	rules_add_preset(&rules, selector);
	return list_kernel(request, &rules, true);
}

static struct error *list_file(struct events_request *request, const char *name)
{
	scoped_free char *on_path = access(name, F_OK) == 0 ? NULL : program_find(name);
	size_t first = request->declared.count;
	struct error *err = declared_events_read_file(&request->declared, on_path ? on_path : name);
	print_since(request, first, 0);
	return err || request->has_selector ? err :
					      list_probes_of(request, on_path ? on_path : name);
}

static struct error *list_process(struct events_request *request, uint32_t pid)
{
	size_t first = request->declared.count;
	struct error *err = declared_events_read_process(&request->declared, pid);
	print_since(request, first, pid);
	return err;
}

static void list_all_processes(struct events_request *request)
{
	scoped_dir DIR *listing = dir_open(AT_FDCWD, "/proc");
	for (uint32_t pid; (pid = dir_next_id(listing));)
		error_destroy(list_process(request, pid));
}

static void explain_missing_events(const struct events_request *request, const char *file)
{
	const struct declared_events *declared = &request->declared;
	// A type is the first member of its entry.
	if (declared->count)
		advise_on_patterns(&request->rules,
				   (const struct event_type *const *)declared->items,
				   declared->count);
	else if (request->pids.count && process_has_real_lttng(*request->pids.items))
		print_note("process %u is on the real LTTng-UST, whose events weft cannot "
			   "see; " REAL_LTTNG_ADVICE,
			   *request->pids.items);
	else if (file && program_uses_lttng(file))
		print_note("'%s' is built for LTTng-UST, so its events are known only once it "
			   "runs; " REAL_LTTNG_ADVICE ", and give -p",
			   file);
	else if (file)
		print_note("'%s' declares no events; to see the events of its libraries, name "
			   "their files, or run the program and give -p",
			   file);
	else
		print_note("no %s process declares events; name a program or a library to see its "
			   "own, or give -k for the kernel's",
			   request->pids.count ? "such" : "running");
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat x, y;
	return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static struct error *list_applications(struct events_request *request, char **files)
{
	struct error *err = NULL;
	request->shows_objects = !*files || files[1];
	for (char **file = files; *file && !err; file++)
		err = request->output && is_same_file(*file, request->output) ?
			      error_usage("writing '%s' would destroy it", *file) :
			      list_file(request, *file);
	for (size_t i = 0; i < request->pids.count && !err; i++)
		err = list_process(request, request->pids.items[i]);
	if (!*files && !request->pids.count)
		list_all_processes(request);
	return err;
}

struct error *list_events(struct events_request *request, char **files)
{
	request->has_selector = request->rules.count;
	rules_add_default(&request->rules, request->kernel ? SELECTOR_ALL_KERNEL : "*");
	bool lists_applications = !request->contexts && rules_trace_applications(&request->rules);
	if (!lists_applications && *files)
		return error_usage(
			"a probe's FILE goes in its selector, and the kernel's events have none");
	struct error *err = lists_applications ? list_applications(request, files) : NULL;
	if (request->contexts)
		list_contexts(&request->text, request->json);
	else if (!err && rules_trace_kernel(&request->rules))
		err = list_kernel(request, &request->rules, false);

	// The output is opened last, so that a failure leaves an existing file as it was.
	struct results results;
	if (err || (err = results_open(&results, request->output)))
		return err;
	text_add(&results.text, request->text.data, request->text.length);
	err = results_close(&results);
	if (!err && lists_applications &&
	    (request->declared.count || request->has_selector || !request->text.length))
		explain_missing_events(request, *files);
	return err;
}

void events_request_destroy(struct events_request *request)
{
	text_destroy(&request->text);
	declared_events_destroy(&request->declared);
	rules_destroy(&request->rules);
	free(request->pids.items);
}
