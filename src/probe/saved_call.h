/* The layout of what a probed call saves at its entry, for the fields and filters of its exit. */
#pragma once

#include "binary/prototype.h"
#include "bpf/field_fetch.h"

/*
 * The start of a call's saved state. If the exit needs the entry's fields, they follow this struct.
 */
struct saved_call {
	uint32_t flags; /* the CALL_* flags of call_table.h */
	/* A bit for each saved field that could not be read, as in a record. */
	uint32_t unread_bits;
	uint64_t time;	   /* when the call began */
	uint64_t function; /* the address of the probed function */
	uint64_t caller;   /* the return address */
	/* The argument registers as they were at the entry. */
	uint64_t arguments[ARGUMENT_REGISTERS];
};

/* The bytes for a saved string: 256 characters, the text that marks a truncation, and a NUL. */
enum { SAVED_STRING_SIZE = 272 };

/*
 * Returns the fetch that saves the `nth` field of `entry`, in which a string is truncated to
 * SAVED_STRING_SIZE. Sets `ret_at` to the field's offset from the start of the struct saved_call,
 * and `ret_unread_bit` to its bit in `unread_bits`, or to 0 if it cannot fail.
 */
struct field_fetch saved_call_field(const struct kernel_event *entry, size_t nth, int *ret_at,
				    uint32_t *ret_unread_bit);
