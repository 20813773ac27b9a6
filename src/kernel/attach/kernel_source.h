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

/* How probes in files may be placed. Zeroed, it allows only the kernel's probes. */
struct probe_methods {
	bool patches;
	/* If `patches`: a probe that cannot be patched is left out, and not given to the kernel. */
	bool lacks_kernel;
	/* If `lacks_kernel`, how the user could get the kernel's probes instead. */
	const char *kernel_advice;
};

/* The rules that a catalog is built for, and how it looks up what they name. */
struct catalog_request {
	const struct rules *rules;
	enum catalog_depth depth;
	/* A probe's file is looked up as these processes see it. May be NULL or empty. */
	const struct number_list *pids;
	/*
	 * The traced command, whose own library paths are also searched for a probe's file. May be
	 * NULL.
	 */
	const char *command;
	struct probe_methods methods;
};

/* The event sites of the sources that a set of rules names. kernel/catalog.h builds it. */
struct kernel_catalog {
	struct catalog_request request;
	/* The running kernel, which is not opened if only probes in files are listed. */
	struct running_kernel kernel;
	struct event_sites sites; /* the sites, grouped as in KERNEL_SOURCE_TABLE */
	/* The remaining members serve probes. */
	const struct kernel_source *probe_source; /* the source of the probes' sites */
	struct elf_objects objects;		  /* the probed files */
	/* The kernel's symbols, which are loaded only if a rule has a kernel probe. */
	struct symbol_table kallsyms;
	/*
	 * For each name of a probed kernel function: how many symbols have that name, and whether
	 * the compiler cloned any of them. The map is filled when it is first needed.
	 */
	struct string_map kallsyms_name_uses;
	/* Maps each probed file's struct elf_object to the index of its inlined calls. */
	struct map inlined_indexes;
	/* Warnings about what the probes leave out or may misread. */
	struct strings coverage_warnings;
	bool misses_calls; /* some calls that the rules ask for are certain to go unseen */
	/* Maps each probed file's struct elf_object to the reader of its machine code. */
	struct map code_readers;
	/* Maps each patched file's struct elf_object to its struct file_plan (probe/patch_sites.h).
	 */
	struct map plans;
	/*
	 * The probes that are patched into the code. kernel_catalog_finalise() moves them here from
	 * `sites`, so that a tracer never sees them.
	 */
	struct event_sites patched;
};

/* The operations of one source, which are called in this order. */
struct kernel_source {
	/*
	 * The start of the source's selectors, such as "syscall:". `list` is called only if some
	 * rule has that prefix, or always if the prefix is NULL.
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
/*
 * Every source. Tracepoints must come first, because a rule gets the state dump if it selects a
 * tracepoint, and the catalog looks for those at its start.
 */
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
