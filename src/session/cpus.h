/* The CPUs that a session has rings for. */
#pragma once

#include "base/units.h"
#include "shm/buffer.h"

/* wanted is empty for all that are online. A size of 0 chooses one that suits the room. */
struct error *geometry_plan(struct geometry *geometry, const struct numbers *wanted, uint64_t size,
			    uint64_t room);
/* Runs once on each traced CPU, which aborts any sequence in progress there. False if it could not.
 */
bool geometry_visit_cpus(const struct geometry *geometry);

typedef void cpu_visitor(void *argument, uint32_t cpu);
/* The same, with a call on each. If it fails, some were made from elsewhere, or not at all. */
bool geometry_tour(const struct geometry *geometry, cpu_visitor *visit, void *argument);
