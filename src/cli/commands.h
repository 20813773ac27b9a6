/* The commands. Each takes the arguments after its name, and gives the exit status. */
#pragma once

#include "base/options.h"

struct command_entry {
	const char *name;
	const char *summary;
	int (*run)(char **args);
};

/* Ends with a NULL name. Those of background sessions are the verbs of invocation.h. */
extern const struct command_entry commands[];
/* Those that lttng takes ahead of its command. */
extern const struct option general_options[];

int record_run(char **args);
int watch_run(char **args);
int stat_run(char **args);
int view_run(char **args);
int report_run(char **args);
int events_run(char **args);
int doctor_run(char **args);
int export_run(char **args);
int run_run(char **args);
int recover_run(char **args);

/* It is in no list, since only the shells run it. */
#define COMPLETE_COMMAND "__complete"
int complete_run(char **args);
