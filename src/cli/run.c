/* `weft run`, which executes a program with weft's compatibility libraries, and records nothing. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/common/recorder_setup.h"
#include "cli/common/terminal.h"

static const struct option run_options[] = {
	{ 0, "preload", "LIST", option_preloads,
	  .offset = offsetof(struct preload_options, preloads) },
	{ 0 },
};

static void set_variable(void *unused UNUSED, const char *name, const char *value)
{
	setenv(name, value, true);
}

int run_run(char **args)
{
	struct preload_options choice = { 0 };
	const struct option_group groups[] = { { run_options, &choice }, { 0 } };
	struct error *err = options_parse(&(struct usage){ "run", groups, true }, args);
	if (!err && !*args)
		return fail(error_usage("name the COMMAND to run"));
	if (err || (err = preload_set_variables(&choice, set_variable, NULL)))
		return fail_with_command(err, true, NULL);
	execvp(*args, args);
	int code = errno;
	fail(error_os(code, "cannot run '%s'", *args));
	return code == ENOENT ? 127 : 126;
}
