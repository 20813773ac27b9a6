/* Reads the counts that a tracer's programs keep in the kernel. */
#pragma once

#include "kernel/tracer.h"
#include "rule/count_sample.h"

/*
 * Passes the totals since tracing began to `visitor`. Each CPU gives one sample for each event
 * type, row of --by values or histogram bin that it has counted. An event that a rule named without
 * a wildcard also gets an empty sample, so that it is shown even if it never occurred.
 */
struct error *tracer_read_counts(const struct tracer *tracer, struct count_visitor *visitor);

/* Visits an empty sample for each event of `sites` that a rule named without a wildcard. */
void sites_visit_named(const struct event_sites *sites, const struct rules *rules,
		       struct count_visitor *visitor);
