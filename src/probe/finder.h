/*
 * The state of a search for the places to probe. A finder adds event sites to a catalog, merges
 * those that several specs name, and collects the gaps in their coverage. find_sites.h does the
 * searching.
 */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/coverage_gaps.h"
#include "probe/probe_site.h"

/*
 * The most functions that one selector may name, and also the most inlined copies that it may
 * probe: with the kernel's probes, and by patching.
 */
enum { PROBES_MAX = 2048, PATCHED_PROBES_MAX = 100000 };

/*
 * The state of a search. To begin one, set `catalog` and `source` and zero the other members. End
 * it with finder_finish().
 */
struct probe_finder {
	struct kernel_catalog *catalog;
	const struct kernel_source *source; /* the source that the new sites belong to */
	/* Maps a probed place and its event's name to the site's index in the catalog, plus 1. */
	struct string_map known;
	struct probe_gaps gaps;

	/* The remaining members describe the search for the current spec. */
	const struct rule *rule;
	const struct probe_spec *spec;
	/* The process whose view of the file system is used to find files, or 0 for weft's own. */
	uint32_t pid;
	/* The number of functions and markers found, apart from those that the rule excludes. */
	size_t count;
	size_t inlined_count; /* the number of inlined copies found */
};

/* Returns which of the two limits above applies to the current spec. */
static inline size_t finder_limit(const struct probe_finder *finder)
{
	return finder->catalog->request.methods.patches && finder->spec->target != PROBE_KERNEL ?
		       PATCHED_PROBES_MAX :
		       PROBES_MAX;
}

/*
 * Adds a site for the probe `found`, whose event is called `name` unless the spec names it. If
 * there already is such a site, the current spec is merged into it. `place` is the last part of the
 * selector that names the site, as SYMBOL is in "uprobe:FILE:SYMBOL". `alias` is NULL, or a shorter
 * SYMBOL that readers also accept. `why_untraceable` is NULL, or the reason why the site cannot be
 * traced.
 */
void finder_add_site(struct probe_finder *finder, struct probe found, const char *name,
		     const char *place, const char *alias, const char *why_untraceable);

/*
 * Returns whether the current rule excludes the function whose event is called `name`, and whose
 * selector has `place` as its SYMBOL.
 */
bool finder_excludes(const struct probe_finder *finder, const struct elf_object *object,
		     const char *name, const char *place);

/* Returns the reader of the object's machine code, which the catalog creates once and owns. */
struct code_reader *catalog_code_reader(struct kernel_catalog *catalog,
					const struct elf_object *object);

/* Moves the warnings about gaps to the catalog, and frees the finder's state. */
void finder_finish(struct probe_finder *finder);
/* Frees the struct probe of a site that finder_add_site() added. */
void probe_site_release(struct event_site *site);

/* Returns `reason` as a new string, which says which copy is meant if the name has several. */
char *probe_describe_failure(const struct probe *probe, const char *reason);
