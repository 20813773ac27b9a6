#include <stdlib.h>

#include "cli/commands.h"
#include "cli/common/list_events.h"
#include "cli/common/options.h"
#include "cli/common/terminal.h"

#define AT(member) offsetof(struct events_request, member)

static const struct option events_options[] = {
	{ 'p', "pid", "PID[,PID]", "what these processes have loaded", option_pids, AT(pids) },
	{ 'k', "kernel", NULL, "the kernel's tracepoints and system calls", option_flag,
	  AT(kernel) },
	{ 0, "contexts", NULL, "the contexts instead, for -t and $ctx", option_flag, AT(contexts) },
	{ 0, "definitions", NULL, "print probes as lines for kprobe_events and uprobe_events",
	  option_flag, AT(definitions) },
	{ 0, "fields", NULL, "show each event's fields", option_flag, AT(fields) },
	{ 'o', "output", "FILE", "write to this file", option_text, AT(output) },
	{ 0, "json", NULL, "print a JSON object on each line", option_flag, AT(json) },
	{ 0 },
};

int events_run(char **args)
{
	scoped(events_request_destroy) struct events_request request = { .rules = RULES_INIT };
	const struct option_group groups[] = { { "Options", events_options, &request },
					       { "Rules", rule_options, &request.rules },
					       { "Probes", probe_options, &request.rules },
					       { 0 } };
	const struct usage usage = {
		"events",
		"[SELECTOR] [OPTION]... [FILE... | -p PID]",
		"Lists the events that programs or libraries declare, without running them. With\n"
		"neither FILE nor -p it lists those of every running process that it may look "
		"into.\n"
		"-k, or a selector such as 'kernel:sched_*' or 'syscall:open*', lists the "
		"kernel's.",
		groups,
		false,
	};
	struct error *err = options_parse(&usage, args);
	if (!err && *args &&
	    (probe_prefix_length(*args) || probe_is_definition(*args) ||
	     (strpbrk(*args, ":*") && !strchr(*args, '/'))))
		err = rules_add_selector(&request.rules, *args++);
	if (!err)
		err = list_events(&request, args);
	return err ? fail(err) : EXIT_SUCCESS;
}
