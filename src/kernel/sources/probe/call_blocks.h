/* The blocks of code for one probe. */
#pragma once

#include "bpf/filter.h"
#include "kernel/attach/call_table.h"
#include "probe/probe_site.h"

struct probe_block {
	struct generator *gen;
	const struct call_table *calls;
	struct event_site *site;
	const struct probe *probe;
	struct pair_filters filters;
	bool is_after_return;
	bool is_fexit; /* FRAME_STATE starts as the entry's stack pointer */
	uint32_t condition;
};

static inline bool probe_needs_exit(const struct probe_block *block)
{
	return block->filters.exit_at_entry.length || block->filters.exit_at_exit.length;
}

void emit_probe_entry(const struct probe_block *block);
void emit_probe_back_edge(const struct probe_block *block);
void emit_probe_exit(const struct probe_block *block);
