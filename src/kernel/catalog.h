/*
 * Builds the kernel catalog: the event sites of all the sources that a set of rules names, with
 * those that the rules select described in full. `weft events` prints a catalog, and a tracer
 * attaches one.
 */
#pragma once

#include "kernel/attach/kernel_source.h"

/*
 * Lists the sites of the sources that the rules name, and describes the fields of the sites that
 * the rules select. A pattern that matches nothing is an error. The caller destroys `catalog` after
 * a failure too.
 */
struct error *kernel_catalog_init(struct kernel_catalog *catalog,
				  const struct catalog_request *request);
void kernel_catalog_destroy(struct kernel_catalog *catalog);

/* Appends the event types of all the sites, or only of the selected ones, to the array `*types`. */
void kernel_catalog_types(const struct kernel_catalog *catalog, bool only_selected,
			  const struct event_type ***types, size_t *count);

/*
 * Passes to `warn` each of the catalog's warnings about what its probes leave out or may misread.
 * kernel_catalog_finalise() does this itself.
 */
void kernel_catalog_warn_of_gaps(const struct kernel_catalog *catalog,
				 void (*warn)(struct error *warning));

/*
 * Makes the catalog ready for a tracer. This drops the sites that cannot be traced, checks that the
 * kernel can evaluate the filters, selects the state dump's events, and sets the patched probes
 * apart. It is an error if no site is left.
 */
struct error *kernel_catalog_finalise(struct kernel_catalog *catalog,
				      void (*warn)(struct error *warning));

/* Returns whether a finalised catalog has any selected site besides the patched probes. */
bool kernel_catalog_needs_tracer(const struct kernel_catalog *catalog);

/*
 * Deselects the sites that cannot be traced. If a rule named such a site without a wildcard, that
 * is an error; otherwise it is a warning. With `only_probes`, sites that are not probes are dropped
 * without a warning.
 */
struct error *kernel_catalog_drop_untraceable(struct kernel_catalog *catalog, bool only_probes,
					      void (*warn)(struct error *warning));
