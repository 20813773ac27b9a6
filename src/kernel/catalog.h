/* Fills a catalog from the sources. */
#pragma once

#include "kernel/attach/kernel_source.h"

/*
 * Lists the sources that the rules name, and describes the points that they select. A pattern that
 * matches nothing is an error. It must be destroyed after a failure too.
 */
struct error *kernel_catalog_init(struct kernel_catalog *catalog,
				  const struct catalog_request *request);
void kernel_catalog_destroy(struct kernel_catalog *catalog);

/* Appends to an array the types of all its points, or of those that are selected. */
void kernel_catalog_types(const struct kernel_catalog *catalog, bool only_selected,
			  const struct event_type ***types, size_t *count);

/* Says what the probes leave out of what the rules asked for. Settling does this too. */
void kernel_catalog_warn_of_gaps(const struct kernel_catalog *catalog,
				 void (*warn)(struct error *warning));

/* Makes it ready to record from: what rules cannot have is an error, and the state is added. */
struct error *kernel_catalog_settle(struct kernel_catalog *catalog,
				    void (*warn)(struct error *warning));

/*
 * Leaves out the points that have a refusal. That is an error for one that was named, and otherwise
 * a warning. A tracepoint's, known from the start, is no news.
 */
struct error *kernel_catalog_drop_untraceable(struct kernel_catalog *catalog, bool only_probes,
					      void (*warn)(struct error *warning));
