/*
 * What is known about one place to probe: a function, an instruction, an inlined copy or a USDT
 * marker. A struct probe is the `source_data` of the place's event site.
 */
#pragma once

#include "base/strings.h"
#include "binary/dwarf_inlined.h"
#include "binary/function_code.h"
#include "binary/prototype.h"
#include "event/probe_spec.h"
#include "kernel/attach/event_site.h"
#include "patch/plan_query.h"

struct probe {
	enum probe_target target;
	enum probe_form form;
	struct elf_object *object; /* the probed file, or NULL for the kernel */
	uint64_t address;	   /* the place's address in the file or in the kernel */
	/*
	 * The address of the instruction that is actually probed, which may be a little after
	 * `address`.
	 */
	uint64_t probe_address;
	const struct symbol *symbol; /* the function that contains `address`, or NULL */
	bool is_start;		     /* `address` is the start of a function */
	/*
	 * `symbol` is an IFUNC resolver, which chooses among implementations of a function. In a
	 * catalog that looks up exact addresses, `address` is in the implementation that it chose.
	 */
	bool is_resolver;
	/*
	 * The place is a clone or an inlined copy, so the calling convention does not hold there.
	 */
	bool is_copy;
	/* Other places have the same name, so failing to probe this one is only a warning. */
	bool is_one_of_several;
	struct inlined_copy inlined; /* the inlined copy, or all zeros if the place is not one */
	bool has_namesakes;	     /* another function of the kernel has the same name */
	bool has_clones; /* the kernel has a clone of this function, or of another with its name */
	const char *btf_name; /* the name by which the kernel's BTF knows the function, or NULL */
	uint64_t semaphore;   /* the file offset of a marker's semaphore, or 0 */
	const char *marker_arguments; /* a USDT marker's arguments, such as "8@%rdi -4@%esi" */
	/* The events get the parameters as fields, besides the user's fetches. */
	bool has_default_fields;
	/* The probe was given in the kernel's own syntax, and not by a selector. */
	bool is_definition;
	const char *group;	/* a definition's group or a marker's provider, or NULL */
	struct strings fetches; /* the text of each fetch that the user asked for */
	struct prototype prototype;
	struct exit_points exit_points; /* how the function's returns are probed */
	bool lacks_ftrace; /* ftrace is known to be unable to trace the kernel function */
	bool shares_links; /* the probe is attached together with other functions of the kernel */
	struct back_edges back_edges; /* the jumps back to the entry, which are not calls */

	struct point_list
		points; /* if it is patched, the points of the file's plan that it needs */
	const char *why_unpatched; /* why patching was wanted and is not possible, or NULL */
	/* The probe is patched into the code, and is not the kernel's. */
	bool is_patched;
	/* The fields may be in vector registers, which the kernel's probes cannot read. */
	bool reads_vectors;
};

static inline struct probe *probe_of(const struct event_site *site)
{
	return (struct probe *)site->source_data;
}

static inline bool probe_is_inlined(const struct probe *probe)
{
	return probe->inlined.address;
}

/* Returns whether the probe is in Go code, which has its own calling convention and stacks. */
static inline bool probe_is_of_go(const struct probe *probe)
{
	return probe->object && object_has_go_at(probe->object, probe->address);
}
