/*
 * The interface of a kernel source, which offers one kind of event: tracepoints, system calls,
 * probes and so on. A source lists its event sites in the catalog, describes the fields of those
 * that the rules select, and generates their eBPF programs.
 *
 * To add a source, define its struct kernel_source in a new file in kernel/sources/, and add a row
 * to KERNEL_SOURCE_TABLE. samples.c is a short example.
 */
#pragma once

#include "base/string_map.h"
#include "binary/elf_object.h"
#include "kernel/attach/event_site.h"
#include "kernel/attach/hooks.h"

/*
 * How much a catalog finds out about its sites: only their names, their fields too, or also the
 * exact addresses to attach to. Tracing needs DEPTH_ADDRESSES, and listings save time with less.
 */
enum catalog_depth { DEPTH_NAMES, DEPTH_FIELDS, DEPTH_ADDRESSES };

/* What a catalog is built for. */
struct catalog_request {
	const struct rules *rules;
	enum catalog_depth depth;
	/* A probe's file is looked up as these processes see it. May be NULL or empty. */
	const struct number_list *pids;
	const char *command; /* the COMMAND for which a probe's file is looked up, or NULL */
};

/* The event sites of the sources that a set of rules names. kernel/catalog.h builds it. */
struct kernel_catalog {
	struct catalog_request request;
	struct running_kernel kernel; /* not opened if only probes in files are listed */
	struct event_sites sites;     /* in the order of KERNEL_SOURCE_TABLE */
	/* The remaining members serve probes. `objects` holds the probed files. */
	struct elf_objects objects;
	struct symbol_table kallsyms; /* read only if a rule has a kernel probe */
	/* How many symbols share each probed name; filled at first need. */
	struct string_map kallsyms_name_uses;
	struct map inlined_indexes; /* a struct inlined_index for each struct elf_object */
	/* Warnings about what the probes leave out or may misread. */
	struct strings coverage_warnings;
	bool misses_calls;	 /* some calls that the rules ask for are certain to go unseen */
	struct map code_readers; /* a struct code_reader for each struct elf_object */
};

/* The operations of one source, which are called in this order. */
struct kernel_source {
	/*
	 * The start of the source's selectors, such as "syscall:". The source is listed only if
	 * some rule has that prefix. If this is NULL, it is always listed.
	 */
	const char *prefix;
	/* Adds the source's sites to the catalog, with their events' names but no fields. */
	struct error *(*list)(struct kernel_catalog *catalog);
	/* Adds the fields of a selected site, or sets its `why_untraceable`. */
	void (*describe)(struct kernel_catalog *catalog, struct event_site *site);
	/*
	 * Generates the programs for the selected sites, and queues them in `hooks`. It gets all
	 * the source's sites, and is called only if at least one is selected.
	 */
	struct error *(*attach)(struct hooks *hooks, struct event_site *sites, size_t count);
	/* Frees a site's `source_data`. May be NULL. */
	void (*release)(struct event_site *site);
};

/* clang-format off */
/* Every source. Tracepoints must come first, because the state dump is chosen by them. */
#define KERNEL_SOURCE_TABLE(ROW) \
	ROW(tracepoint_source) \
	ROW(statedump_source) \
	ROW(syscall_source) \
	ROW(sample_source) \
	ROW(probe_source)
/* clang-format on */

#define DECLARE_SOURCE(source) extern const struct kernel_source source;
KERNEL_SOURCE_TABLE(DECLARE_SOURCE)
#undef DECLARE_SOURCE
