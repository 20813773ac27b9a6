/*
 * The source of kprobes, uprobes and markers, in parts: finding the places, describing their
 * fields, the programs, and printing definitions.
 */
#pragma once

#include "binary/dwarf_inlined.h"
#include "binary/function_code.h"
#include "binary/prototype.h"
#include "kernel/attach/kernel_source.h"

/* The most functions that one selector may name, and the most inlined copies besides. */
enum { PROBES_MAX = 2048 };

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
	bool has_defaults; /* the fields that no fetch asked for */
	bool is_definition;
	const char *group;
	struct strings fetches;
	struct prototype prototype;
	struct exit_points exit_points;
	struct back_edges back_edges;
};

static inline struct probe *probe_of(const struct event_site *site)
{
	return (struct probe *)site->detail;
}

static inline bool probe_is_inlined(const struct probe *probe)
{
	return probe->inlined.address;
}

static inline bool probe_is_of_go(const struct probe *probe)
{
	return probe->object && object_has_go_at(probe->object, probe->address);
}

/* What a call keeps from its entry to its exit. The entry's fields may follow. */
struct call_frame {
	uint32_t flags;
	uint32_t marks;
	uint64_t time;
	uint64_t function;
	uint64_t caller;
	uint64_t arguments[ARGUMENT_REGISTERS];
};

/* A string that is kept for a filter at the exit has this room, with its mark and its NUL. */
enum { KEPT_STRING_SIZE = 272 };

/* Adds the events' fields. */
struct error *probe_describe_fields(const struct kernel_catalog *catalog, struct event_site *site);

/* The reading by which the nth of an entry's fields is kept, and where. */
struct field_fetch probe_keeping(const struct kernel_event *entry, size_t nth, int *ret_at,
				 uint32_t *ret_mark);

/* These finish a fetch at a probe's entry. */
void probe_finish_function(struct generator *gen, const struct fetch *fetch, label failed);
void probe_finish_name(struct generator *gen, const struct fetch *fetch, label failed);
void probe_finish_caller(struct generator *gen, const struct fetch *fetch, label failed);

struct error *probes_attach(struct hooks *hooks, struct event_site *sites, size_t count);

/* As lines for the kernel's kprobe_events or uprobe_events. */
void probe_print_definitions(struct text *out, const struct event_site *site);
