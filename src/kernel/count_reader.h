/* Reads what a tracer's programs have counted. */
#pragma once

#include "kernel/tracer.h"
#include "rule/count_sample.h"

/* All since the start. An event that was named has a sample even if it has not occurred. */
void tracer_read_counts(const struct tracer *tracer, struct count_visitor *visitor);
