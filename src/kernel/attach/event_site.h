/* A kind of event that the kernel offers. A new one is a file, and a row in catalog.c. */
#pragma once

#include "binary/elf_object.h"
#include "kernel/attach/hooks.h"

enum { PHASES = PHASE_COMPLETE + 1 };

/* What a selector can name: one event, or the halves of a pair. */
struct event_site {
	const struct kernel_source *source;
	struct kernel_event events[PHASES]; /* those that it has, have a name */
	char *refusal;			    /* why it cannot be traced, or NULL */
	bool is_selected;
	bool is_named; /* without a wildcard */

	/* The source's own. */
	char *system;
	char *name;
	uint32_t number;
	const void *detail;
	uint64_t flags;
};

struct event_sites {
	struct event_site *items;
	size_t count;
};

enum catalog_depth { DEPTH_NAMES, DEPTH_FIELDS, DEPTH_ADDRESSES };

struct catalog_request {
	const struct rules *rules;
	enum catalog_depth depth;   /* less than all is for a listing */
	const struct numbers *pids; /* as which files are looked up, if there are any */
	const char *command;
};

/* The kernel's events, as some rules select them. */
struct kernel_catalog {
	struct catalog_request request;
	struct kernel kernel;	  /* not opened if only files' probes are listed */
	struct event_sites sites; /* those of one source are together */
	struct objects objects;
	struct symbol_table kallsyms;
	struct map kallsyms_name_counts; /* by a name's hash; filled at first need */
	struct map inlined_indexes;	 /* by object */
	struct strings gaps;		 /* warnings about what the probes do not cover */
	bool misses_calls;		 /* one of those is a certainty */
	struct map code_readers;	 /* by object */
};

struct kernel_source {
	const char *word; /* that its selectors begin with, or NULL for the probes' */
	/* Adds its points, with their events' names but no fields. */
	struct error *(*list)(struct kernel_catalog *catalog);
	/* Adds a point's fields, or its refusal. */
	void (*describe)(struct kernel_catalog *catalog, struct event_site *site);
	/* Takes all its points, if any is selected, and queues their programs. */
	struct error *(*attach)(struct hooks *hooks, struct event_site *sites, size_t count);
	/* Frees a point's detail. May be NULL. */
	void (*release)(struct event_site *site);
};

extern const struct kernel_source tracepoint_source, syscall_source, statedump_source,
	sample_source, probe_source;

/* Adds a point with one event, or with a pair. name is the event's, or the entry's. */
struct event_site *event_sites_add(struct event_sites *sites, const struct kernel_source *source,
				   enum phase phase, const char *name, const char *spellings);

/* The event that a selector is matched against. */
static inline const struct event_type *event_site_type(const struct event_site *site)
{
	return &site->events[site->events[PHASE_INSTANT].type.name ? PHASE_INSTANT : PHASE_ENTRY]
			.type;
}
