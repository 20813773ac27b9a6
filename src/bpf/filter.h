/* Compiles the programs that the evaluator runs to eBPF, with the same meaning. */
#pragma once

#include "bpf/generator.h"
#include "expr/rule.h"

/* As rules_bind(), on the fields of an event. */
struct error *filter_bind(const struct rules *rules, const struct kernel_event *event,
			  enum half half, enum filters filters, struct program *ret);

/* What in a filter the kernel cannot do for this event. */
struct error *filter_check_kernel(const struct filter *filter, const struct kernel_event *event);

/* Goes on if the program accepts the event. It sets FRAME_UNREAD if a field could not be read. */
void emit_filter(struct generator *gen, const struct kernel_event *event,
		 const struct program *program, label rejected);

/* Counts an event that was rejected for want of a field, as it might have passed. */
void emit_count_unread(struct generator *gen);
