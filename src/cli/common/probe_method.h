/* Chooses between patching and the kernel's probes for a recording, and says which it has used. */
#pragma once

#include "kernel/catalog.h"
#include "record/foreground.h"

/* The value of --probe-by. */
enum probe_method { PROBE_BY_DEFAULT, PROBE_BY_PATCH, PROBE_BY_KERNEL };

/* Parses the value of --probe-by into the enum probe_method at `target`. */
struct error *option_probe_method(void *target, const char *value);

/* How a recording's probes in files are placed. */
struct method_choice {
	struct probe_methods methods;
	const char *why_not_patched; /* why patching is not possible at all, or NULL */
};

/*
 * Decides which methods the recording's probes in files may use. It is an error if the user has
 * asked for patching, or has no other method, and the scope cannot be patched.
 */
struct error *probe_method_choose(enum probe_method asked, const struct recorder_options *options,
				  struct method_choice *ret);

/* Prints the summary's line on how the probes in files were placed, if there are any. */
void probe_method_summarise(const struct method_choice *choice,
			    const struct recorder_options *options,
			    const struct recorder_outcome *outcome);
