#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/units.h"
#include "cli/advice.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/results.h"
#include "cli/terminal.h"
#include "event/level.h"
#include "symbols/notes.h"

struct request {
	struct rules rules;
	struct numbers pids;
	const char *output;
	bool fields;
	bool json;

	bool names_objects;
	struct text text;
	struct declared_list declared; /* from every place so far */
};

#define AT(member) offsetof(struct request, member)

static const struct option events_options[] = {
	{ 'p', "pid", "PID[,PID]", "what these processes have loaded", option_pids, AT(pids) },
	{ 0, "fields", NULL, "show each event's fields", option_flag, AT(fields) },
	{ 'o', "output", "FILE", "write to this file", option_text, AT(output) },
	{ 0, "json", NULL, "print a JSON object on each line", option_flag, AT(json) },
	{ 0 },
};

static void print_json(struct text *out, const struct declared *declared, uint32_t pid)
{
	const struct event_type *type = &declared->type;
	text_puts(out, "{\"name\": ");
	escape_json(out, type->name, strlen(type->name));
	text_puts(out, type->half ? ", \"pair\": " : ", \"pair\": null");
	if (type->half)
		escape_json(out, type->name, event_type_name(type).name.length);
	text_puts(out, type->level == LEVEL_ANY ? ", \"level\": null" : ", \"level\": ");
	if (type->level != LEVEL_ANY)
		text_signed(out, type->level);
	text_puts(out, ", \"fields\": [");
	for (size_t i = 0; i < type->field_count; i++) {
		text_puts(out, i ? ", {\"name\": " : "{\"name\": ");
		escape_json(out, type->fields[i].name, strlen(type->fields[i].name));
		text_puts(out, ", \"type\": \"");
		field_type_describe(out, type->fields[i].type);
		text_puts(out, "\"}");
	}
	text_puts(out, "], \"object\": ");
	escape_json(out, declared->object, strlen(declared->object));
	text_puts(out, pid ? ", \"pid\": " : ", \"pid\": null");
	if (pid)
		text_unsigned(out, pid, 0);
	text_puts(out, "}\n");
}

static void print_text(struct text *out, const struct declared *declared, bool fields,
		       bool with_object)
{
	const struct event_type *type = &declared->type;
	escape_terminal(out, type->name, strlen(type->name));
	text_printf(out, "%*s %-*s", MAX(32 - (int)strlen(type->name), 0), "", with_object ? 15 : 0,
		    level_name(type->level));
	if (with_object)
		escape_terminal(out, declared->object, strlen(declared->object));
	text_putc(out, '\n');
	for (size_t i = 0; fields && i < type->field_count; i++) {
		text_puts(out, "    ");
		escape_terminal(out, type->fields[i].name, strlen(type->fields[i].name));
		text_puts(out, ": ");
		field_type_describe(out, type->fields[i].type);
		text_putc(out, '\n');
	}
}

static void print_heading(struct text *out, uint32_t pid)
{
	scoped_free char *name = file_read_system("/proc/%u/comm", pid);
	text_printf(out, "process %u (", pid);
	if (name && *name)
		escape_terminal(out, name, strlen(name) - 1);
	text_puts(out, "):\n");
}

/* Prints what the latest file or process added to the list. */
static void print_since(struct request *request, size_t first, uint32_t pid)
{
	if (first == request->declared.count)
		return;
	struct declared_list added = { request->declared.items + first,
				       request->declared.count - first };
	declared_list_sort(&added);
	bool needs_heading = pid && request->pids.count != 1 && !request->json;
	for (size_t i = 0; i < added.count; i++) {
		if (!rules_select_type(&request->rules, &added.items[i]->type))
			continue;
		if (needs_heading)
			print_heading(&request->text, pid);
		needs_heading = false;
		if (request->json)
			print_json(&request->text, added.items[i], pid);
		else
			print_text(&request->text, added.items[i], request->fields,
				   pid || request->names_objects);
	}
}

static struct error *list_file(struct request *request, const char *name)
{
	scoped_free char *on_path = access(name, F_OK) == 0 ? NULL : program_find(name);
	size_t first = request->declared.count;
	struct error *err = notes_read_file(&request->declared, on_path ? on_path : name);
	print_since(request, first, 0);
	return err;
}

static struct error *list_process(struct request *request, uint32_t pid)
{
	size_t first = request->declared.count;
	struct error *err = notes_read_process(&request->declared, pid);
	print_since(request, first, pid);
	return err;
}

static void list_everyone(struct request *request)
{
	scoped_dir DIR *listing = folder_open(AT_FDCWD, "/proc");
	for (const char *name; (name = folder_next(listing));)
		if (strtoul(name, NULL, 10))
			error_destroy(list_process(request, strtoul(name, NULL, 10)));
}

static void explain(const struct request *request, const char *file)
{
	const struct declared_list *declared = &request->declared;
	// A type is the first member of its entry.
	if (declared->count)
		advise_on_patterns(&request->rules,
				   (const struct event_type *const *)declared->items,
				   declared->count);
	else if (file)
		say("'%s' declares no events; those of its libraries are listed from their files, "
		    "or with -p",
		    file);
	else
		say("no %s process declares events; name a program or a library to see its own",
		    request->pids.count ? "such" : "running");
}

static bool is_same_file(const char *a, const char *b)
{
	struct stat x, y;
	return stat(a, &x) == 0 && stat(b, &y) == 0 && x.st_dev == y.st_dev && x.st_ino == y.st_ino;
}

static struct error *list(struct request *request, char **files)
{
	struct error *err = NULL;
	request->names_objects = !*files || files[1];
	for (char **file = files; *file && !err; file++)
		err = request->output && is_same_file(*file, request->output) ?
			      error_usage("writing '%s' would destroy it", *file) :
			      list_file(request, *file);
	for (size_t i = 0; i < request->pids.count && !err; i++)
		err = list_process(request, request->pids.items[i]);
	if (!*files && !request->pids.count)
		list_everyone(request);

	// Only now, so that a failure leaves the file as it was.
	struct results results;
	if (err || (err = results_open(&results, request->output)))
		return err;
	text_add(&results.text, request->text.data, request->text.length);
	err = results_close(&results);
	if (!err)
		explain(request, *files);
	return err;
}

int events_run(char **args)
{
	struct request request = { .rules = RULES_INIT };
	const struct option_group groups[] = { { "Options", events_options, &request }, { 0 } };
	const struct usage usage = {
		"events",
		"[SELECTOR] [OPTION]... [FILE... | -p PID]",
		"Lists the events that programs or libraries declare, without running them. With\n"
		"neither FILE nor -p it lists those of every running process that it may look "
		"into.",
		groups,
		false,
	};
	struct error *err = options_parse(&usage, args);
	if (!err && *args && strpbrk(*args, ":*") && !strchr(*args, '/'))
		err = rules_select(&request.rules, *args++);
	rules_finish(&request.rules);
	if (!err)
		err = list(&request, args);
	text_destroy(&request.text);
	declared_list_destroy(&request.declared);
	rules_destroy(&request.rules);
	free(request.pids.items);
	return err ? fail(err) : EXIT_SUCCESS;
}
