/* What the files that generate the programs for system calls share. */
#pragma once

#include "bpf/blocks.h"
#include "bpf/filter.h"
#include "kernel/attach/hooks.h"
#include "kernel/sources/syscall/call_in_progress.h"

/* A call, with the rules' filters for it. */
struct traced_call {
	const struct event_site *site;
	uint16_t type;
	struct pair_filters filters;
	struct program exit_without_entry; /* for an exit whose entry was not seen */
	bool may_reread;
	bool saves_fields; /* see saved_fields.h */
	bool has_state;
};

struct syscall_builder {
	struct generator gen;
	struct hooks *hooks;
	int storage_fd;
	int overflow_fd; /* for kept fields, or -1 if no call keeps any */
	const struct traced_call *call;
	struct blocks blocks;
	struct blocks writers; /* only numbers those that choose_writer leads to */
	/* The blocks that the one being emitted may go on to. */
	label send, send_entry, write, write_pair, choose_writer;
};

static inline bool is_multiplexed(const struct traced_call *call)
{
	return call->site->flags & SYSCALL_IS_MULTIPLEXED;
}

enum { BLOCK_NONE = 0 };

/* Emits the blocks that every call's own may go on to. */
void add_shared_blocks(struct syscall_builder *builder);
/*
 * Emits the blocks of the builder's call, and returns the number of the first, or BLOCK_NONE. If
 * that goes on to choose_writer, it sets ret_writer to the number to choose there.
 */
uint16_t add_call_blocks(struct syscall_builder *builder, uint8_t *ret_writer);

/* Looks up the running task's state, into R0. */
void emit_find_state(struct syscall_builder *builder, int flags);
/* Makes fetches take the call's arguments from its state. */
void use_saved_arguments(struct syscall_builder *builder);
/* Reads and filters again an entry that had unreadable fields, and amends or counts it. */
void emit_reread_entry(struct syscall_builder *builder);
