/* The stand-ins for LTTng-UST's libraries, and those that --preload adds, as the command sees them.
 */
#pragma once

#include <stdint.h>

#include "base/options.h"

enum preload { PRELOAD_MALLOC, PRELOAD_PTHREAD, PRELOAD_FUNCTIONS, PRELOADS };

struct preload_options {
	unsigned preloads; /* a bit for each */
	bool keeps_lttng;
};

/* For the preloads. */
struct error *option_preloads(void *target, const char *value);

/* Their directory, for the caller to free. */
struct error *preload_find_directory(char **ret);

typedef void variable_setter(void *argument, const char *name, const char *value);
/* Gives what a command's environment needs, with what ours has behind it. */
struct error *preload_set_variables(const struct preload_options *choice, variable_setter *set,
				    void *argument);

bool process_has_real_lttng(uint32_t pid);
/* Of all that we may look into: how many, and the first. */
size_t processes_with_real_lttng(uint32_t *ret_first);
/* Whether it links one of LTTng's libraries, or has its tracepoints. */
bool program_names_lttng(const char *path);

#define REAL_LTTNG_ADVICE "start it with 'weft run -- COMMAND'"
