/* What the parts that find a probe's places share. */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/coverage_gaps.h"
#include "probe/probe_site.h"

enum { PROBES_MAX = 2048 };

/* The search for the places of one spec. */
struct probe_finder {
	struct kernel_catalog *catalog;
	const struct kernel_source *source;
	struct string_map known;
	struct probe_gaps gaps;

	const struct rule *rule;
	const struct probe_spec *spec;
	uint32_t pid;
	size_t count;	      /* of the functions and markers that this spec has led to */
	size_t inlined_count; /* of the inlined copies */
};

/*
 * Adds a point, or adds the spec to an equal one. place is the SYMBOL by which a selector would
 * name it, and alias is NULL or a shorter one that readers also take. refusal may be NULL.
 */
void finder_add_site(struct probe_finder *finder, struct probe found, const char *name,
		     const char *place, const char *alias, const char *refusal);

/* Returns whether the rule's exclusions leave out the function with this name and place. */
bool finder_excludes(const struct probe_finder *finder, const struct object *object,
		     const char *name, const char *place);

struct code_reader *catalog_code_reader(struct kernel_catalog *catalog,
					const struct object *object);

void finder_finish(struct probe_finder *finder);
void probe_site_release(struct event_site *site);
