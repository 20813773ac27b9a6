/*
 * Sets up a command's environment so that it loads weft's compatibility libraries in place of
 * LTTng-UST's, and the libraries that --preload asks for. It also finds programs that use the real
 * LTTng-UST, whose events weft cannot record.
 */
#pragma once

#include <stdint.h>

#include "base/options.h"
#include "runtime/shm/probe_table.h"

enum preload { PRELOAD_MALLOC, PRELOAD_PTHREAD, PRELOAD_FUNCTIONS, PRELOADS };

struct preload_options {
	unsigned preloads; /* a bit for each enum preload */
	bool keeps_lttng;  /* the command keeps LTTng-UST's own libraries, and not weft's */
	bool loads_agent;  /* the command has patched probes */
};

/* Parses the list that --preload takes, and sets its bits in the unsigned int at `target`. */
struct error *option_preloads(void *target, const char *value);

/* Finds the directory of the compatibility and preload libraries. The caller frees `*ret`. */
struct error *preload_find_directory(char **ret);

/* Finds the agent, which patches probes into a process. The caller frees `*ret`. */
struct error *preload_find_agent(char **ret);

typedef void variable_setter(void *argument, const char *name, const char *value);
/*
 * Calls `set` for each environment variable that a command needs in order to load the chosen
 * libraries. Each value ends with whatever value the variable has in weft's own environment.
 */
struct error *preload_set_variables(const struct preload_options *choice, variable_setter *set,
				    void *argument);

/* Returns whether a process has loaded LTTng-UST's own library, and not weft's replacement. */
bool process_has_real_lttng(uint32_t pid);
/*
 * Counts the processes that weft may inspect and that have loaded LTTng-UST's own library. If there
 * are any, it sets `*ret_first` to the pid of the first.
 */
size_t processes_with_real_lttng(uint32_t *ret_first);
/* Returns whether the ELF file at `path` links an LTTng-UST library, or has LTTng tracepoints. */
bool program_uses_lttng(const char *path);

#define REAL_LTTNG_ADVICE "start it with 'weft run -- COMMAND'"
