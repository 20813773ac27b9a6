/* `weft events`, which lists the events that can be traced. */
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/common/list_events.h"
#include "cli/common/rule_options.h"
#include "cli/common/terminal.h"

#define AT(member) .offset = offsetof(struct events_request, member)

static const struct option events_options[] = {
	{ 'p', "pid", "PID[,PID]", option_pids, AT(pids) },
	{ 'k', "kernel", NULL, option_flag, AT(kernel) },
	{ 0, "contexts", NULL, option_flag, AT(contexts) },
	{ 0, "definitions", NULL, option_flag, AT(definitions) },
	{ 0, "fields", NULL, option_flag, AT(fields) },
	{ 'o', "output", "FILE", option_text, AT(output) },
	{ 0, "json", NULL, option_flag, AT(json) },
	{ 0 },
};

int events_run(char **args)
{
	scoped(events_request_destroy) struct events_request request = { .rules = RULES_INIT };
	const struct option_group groups[] = { { events_options, &request },
					       { rule_options, &request.rules },
					       { probe_options, &request.rules },
					       { 0 } };
	struct error *err = options_parse(&(struct usage){ "events", groups, false }, args);
	// The first operand is a selector if it looks like one, and otherwise a FILE.
	if (!err && *args &&
	    (probe_prefix_length(*args) || probe_is_definition(*args) ||
	     (strpbrk(*args, ":*") && !strchr(*args, '/'))))
		err = rules_add_selector(&request.rules, *args++);
	if (!err)
		err = list_events(&request, args);
	return err ? fail(err) : EXIT_SUCCESS;
}
