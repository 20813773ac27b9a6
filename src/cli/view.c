/*
 * `weft view`, which prints the events of traces in time order or as call trees, or runs another
 * viewer on them.
 */
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/common/probed_calls.h"
#include "analysis/format/print.h"
#include "analysis/format/tree_print.h"
#include "analysis/query/printed_names.h"
#include "base/path.h"
#include "cli/commands.h"
#include "cli/common/terminal.h"
#include "cli/common/trace_input.h"
#include "kernel/sources/syscall/syscalls.h"

struct view_request {
	struct trace_input input;
	const char *viewer;
	/* A value of -e that may name an event or a viewer. Only the trace can tell which. */
	const char *name_or_viewer;
	bool json;
	bool tree;
	uint64_t depth; /* the value of --depth, or 0 */
};

static struct error *set_depth(void *target, const char *value)
{
	uint64_t *depth = target;
	return number_parse(value, depth) && *depth ?
		       NULL :
		       error_usage("'%s' is not a depth; write a whole number from 1 up", value);
}

/* Handles -e, which may also name a viewer program, as in `lttng view`. */
static struct error *select_or_view(void *argument, const char *value)
{
	struct view_request *request = argument;
	if (!strpbrk(value, ":*") && !probe_is_definition(value) && !request->name_or_viewer)
		request->name_or_viewer = value;
	return rules_add_selector(&request->input.query.rules, value);
}

static bool traces_have_names(const struct strings *paths, const char *names)
{
	struct reader *reader = reader_create(NULL, NULL);
	for (size_t i = 0; i < paths->count; i++)
		error_destroy(reader_add(reader, paths->items[i]));
	size_t count;
	const struct event_type *const *types = reader_types(reader, &count);
	bool has_names = names_are_printed(names, types, count);
	reader_destroy(reader);
	return has_names;
}

/* Decides what `name_or_viewer` is. An event in the traces wins over a program of that name. */
static struct error *resolve_viewer(struct view_request *request, const struct strings *paths)
{
	if (!request->name_or_viewer || traces_have_names(paths, request->name_or_viewer))
		return NULL;
	// Programs such as reboot and unlink are no viewers, and must not run by mistake.
	if (syscall_exists(request->name_or_viewer))
		return error_usage(
			"the trace has no event '%s'; for that system call, write 'syscall:%s'",
			request->name_or_viewer, request->name_or_viewer);
	scoped_free char *name =
		xstrndup(request->name_or_viewer, strcspn(request->name_or_viewer, " "));
	scoped_free char *program = program_find(name);
	request->viewer = request->name_or_viewer;
	return program ? NULL :
			 error_usage("'%s' is neither a program nor a selector; for events, write "
				     "PROVIDER:NAME, such as '%s:*' or '*:%s'",
				     name, name, name);
}

static const struct option view_options[] = {
	{ 'e', "event", "SELECTOR", .apply = select_or_view },
	{ 0, "viewer", "COMMAND", option_text, .offset = offsetof(struct view_request, viewer) },
	{ 0, "json", NULL, option_flag, .offset = offsetof(struct view_request, json) },
	{ 0, "tree", NULL, option_flag, .offset = offsetof(struct view_request, tree) },
	{ 0, "depth", "N", set_depth, .offset = offsetof(struct view_request, depth) },
	{ 0 },
};

/* Replaces this process with the viewer, and so returns only on failure. */
static struct error *exec_viewer(const struct view_request *request, const struct strings *paths)
{
	scoped_free char *command = xstrdup(request->viewer);
	scoped_free char **words = NULL;
	size_t count = 0;
	for (char *rest = command, *word; (word = strsep(&rest, " "));)
		if (*word)
			*array_push(words, count) = word;
	if (!count ||
	    request->input.query.rules.count > (request->viewer == request->name_or_viewer))
		return error_usage("a viewer needs a program's name, and takes no rules");
	for (size_t i = 0; i <= paths->count; i++)
		*array_push(words, count) = i < paths->count ? paths->items[i] : NULL;
	if (*words)
		execvp(*words, words);
	return error_os(errno, "cannot run '%s'", *words);
}

static void print_events(struct printer printer, struct query *query, struct results *results)
{
	struct unreturned_calls unreturned;
	calls_find_unreturned(query->reader, query->begin, query->end, &unreturned);
	printer.unreturned = &unreturned;
	for (const struct event *event;
	     results_flush_if_full(results) && (event = query_next(query));)
		print_event(&printer, &results->text, event, NULL);
	printer_destroy(&printer);
	map_destroy(&unreturned.entries, NULL);
}

static struct error *print_tree(struct printer printer, struct query *query, uint64_t depth,
				struct results *results)
{
	scoped(call_tree_destroy) struct call_tree tree;
	struct error *err = call_tree_gather(&tree, query, &printer);
	if (err)
		return err;
	scoped(tree_printer_destroy) struct tree_printer lines;
	tree_printer_init(&lines, &tree, depth ? depth : UINT64_MAX);
	progress_end();
	while (results_flush_if_full(results) && tree_printer_next(&lines, &results->text))
		continue;
	return tree_sort_check(tree.nodes);
}

static struct error *print_traces(const struct view_request *request)
{
	const struct trace_input *input = &request->input;
	struct results results;
	struct error *err = trace_input_open_results(input, input->output, &results);
	if (err)
		return err;
	// On a terminal or in a pager, the printed lines are themselves the sign of progress. A
	// tree has no lines until the whole trace has been read.
	struct stat info;
	if (!request->tree &&
	    (fstat(results.fd, &info) < 0 || isatty(results.fd) || S_ISFIFO(info.st_mode)))
		reader_show_progress(input->reader, NULL);
	scoped(query_destroy) struct query query;
	query_init(&query, &input->query, input->reader);
	struct printer printer = { input->reader, NULL, request->json, wants_colour(results.fd),
				   .stacks = { input->reader,
					       .keeps_mangling = input->keeps_mangling } };
	if (request->tree)
		err = print_tree(printer, &query, request->depth, &results);
	else
		print_events(printer, &query, &results);
	error_keep_first(&err, results_close(&results));
	if (!err)
		err = trace_input_check_query(input, &query);
	return err;
}

static struct error *open_or_exec_viewer(struct view_request *request, char **operands)
{
	scoped(strings_destroy) struct strings paths;
	struct error *find_error = trace_input_find(&request->input, operands, &paths);
	struct error *err = resolve_viewer(request, &paths);
	if (!err && !request->viewer) {
		rules_add_default(&request->input.query.rules, NULL);
		return trace_input_open_paths(&request->input, &paths, find_error);
	}
	if (!err && request->tree)
		err = error_usage("--tree cannot be used with a viewer");
	error_keep_first(&err, find_error);
	return err ? err : exec_viewer(request, &paths);
}

int view_run(char **args)
{
	struct view_request request = { .input = TRACE_INPUT_INIT };
	struct trace_input *input = &request.input;
	const struct option_group groups[] = {
		{ view_options, &request },
		{ rule_options, &input->query.rules },
		{ trace_input_options, input },
		{ 0 },
	};
	struct error *err = options_parse(&(struct usage){ "view", groups, false }, args);
	if (!err && request.depth && !request.tree)
		err = error_usage("--depth belongs to --tree");
	if (!err)
		err = open_or_exec_viewer(&request, args);
	return trace_input_close(input, err ? err : print_traces(&request));
}
