/* Reads the counts that a tracer's programs keep in the kernel. */
#pragma once

#include "kernel/tracer.h"
#include "rule/count_sample.h"

/*
 * Visits the totals since tracing began: one sample for each CPU and event type, row or bin that
 * has a count. An event that a rule named without a wildcard also gets an empty sample, so that it
 * is shown even if it never occurred.
 */
void tracer_read_counts(const struct tracer *tracer, struct count_visitor *visitor);
