/* What a call saves. */
#pragma once

#include "binary/prototype.h"
#include "bpf/field_fetch.h"

/* What a call keeps from its entry to its exit. The entry's fields may follow. */
struct saved_call {
	uint32_t flags;
	uint32_t marks;
	uint64_t time;
	uint64_t function;
	uint64_t caller;
	uint64_t arguments[ARGUMENT_REGISTERS];
};

/* A string that is kept for a filter at the exit has this room, with its mark and its NUL. */
enum { SAVED_STRING_SIZE = 272 };

/* The reading by which the nth of an entry's fields is kept, and where. */
struct field_fetch saved_call_field(const struct kernel_event *entry, size_t nth, int *ret_at,
				    uint32_t *ret_unread_bit);
