/* A kind of event that the kernel offers. */
#pragma once

#include "base/string_map.h"
#include "binary/elf_object.h"
#include "kernel/attach/event_site.h"
#include "kernel/attach/hooks.h"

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
	struct running_kernel kernel; /* not opened if only files' probes are listed */
	struct event_sites sites;     /* those of one source are together */
	struct objects objects;
	struct symbol_table kallsyms;
	struct string_map kallsyms_name_uses;
	struct map inlined_indexes;	  /* by object */
	struct strings coverage_warnings; /* warnings about what the probes do not cover */
	bool misses_calls;		  /* one of those is a certainty */
	struct map code_readers;	  /* by object */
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

/* clang-format off */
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
