/*
 * An event site is one thing in the kernel's catalog that a selector can name: a tracepoint, a
 * system call, a probe or a kind of sample. It has either one instant event, or three events for a
 * call: its entry, its exit, and the complete event, which is an exit that also has the entry's
 * fields.
 */
#pragma once

#include "bpf/field_fetch.h"

enum { PHASES = PHASE_COMPLETE + 1 };

struct event_site {
	const struct kernel_source *source;
	/*
	 * The site's events, indexed by enum phase. An event that the site lacks has a NULL name.
	 */
	struct kernel_event events[PHASES];
	char *why_untraceable; /* why the site cannot be traced, or NULL */
	bool is_selected;      /* a rule selects the site, and its fields have been described */
	/* A rule names the site without a wildcard, so failing to trace it is an error. */
	bool is_named;

	/*
	 * The site's source decides what the remaining members mean. The catalog frees `system` and
	 * `name`, and the source's `release` frees `source_data`.
	 */
	char *system;
	char *name;
	uint32_t number;
	const void *source_data;
	uint64_t flags;
};

struct event_sites {
	struct event_site *items;
	size_t count;
};

/*
 * Appends a site, and returns a pointer that is valid until the next is appended. With
 * PHASE_INSTANT the site has one event called `name`. With PHASE_ENTRY it has all three events of a
 * call, and `name` is the entry's. `selectors` lists the selectors that name the site, each
 * followed by a newline.
 */
struct event_site *event_sites_add(struct event_sites *sites, const struct kernel_source *source,
				   enum phase phase, const char *name, const char *selectors);

/* Returns the type that selectors are matched against: the instant event, or else the entry. */
static inline const struct event_type *event_site_type(const struct event_site *site)
{
	return &site->events[site->events[PHASE_INSTANT].type.name ? PHASE_INSTANT : PHASE_ENTRY]
			.type;
}
