/* What an event site knows about its probe. */
#pragma once

#include "base/strings.h"
#include "binary/dwarf_inlined.h"
#include "binary/function_code.h"
#include "binary/prototype.h"
#include "event/probe_spec.h"
#include "kernel/attach/event_site.h"

/* A point's detail. */
struct probe {
	enum probe_target target;
	enum probe_form form;
	struct object *object; /* NULL in the kernel */
	uint64_t address;
	uint64_t probe_address;	     /* where its entry is probed, which may be a little later */
	const struct symbol *symbol; /* that it is in, or NULL */
	bool is_start;		     /* of a function */
	bool is_resolver;
	/* It is a clone or an inlined copy, so the calling convention does not hold at its address.
	 */
	bool is_copy;
	bool is_one_of_several;	     /* places with its name, so that a refusal is only a warning */
	struct inlined_copy inlined; /* all zeros unless it is one */
	bool has_namesakes;	     /* another function of the kernel has the same name */
	bool has_clones;      /* the kernel has a clone of this function, or of one with its name */
	const char *btf_name; /* the name that the kernel's BTF knows it by, or NULL */
	uint64_t semaphore;   /* in the file, or 0 */
	const char *marker_arguments;
	bool has_default_fields; /* the fields that no fetch asked for */
	bool is_definition;
	const char *group;
	struct strings fetches;
	struct prototype prototype;
	struct exit_points exit_points;
	struct back_edges back_edges;
};

static inline struct probe *probe_of(const struct event_site *site)
{
	return (struct probe *)site->source_data;
}

static inline bool probe_is_inlined(const struct probe *probe)
{
	return probe->inlined.address;
}

static inline bool probe_is_of_go(const struct probe *probe)
{
	return probe->object && object_has_go_at(probe->object, probe->address);
}
