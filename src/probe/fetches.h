/*
 * Builds the fetches that read values at a probe: arguments, parameters and the probed file's
 * variables. They find the probed thread's registers in a struct pt_regs at BASE and, at a return,
 * the struct saved_call at the address in FRAME_STATE.
 */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/probe_site.h"

/* The place at which a fetch will run: a probe's entry or its return. */
struct fetch_place {
	/* For the kernel's symbols; needed only to parse a fetch. */
	const struct kernel_catalog *catalog;
	const struct probe *probe;
	bool is_return;
	const struct kernel_event *arguments; /* a USDT marker's arguments, or NULL */
};

/* Returns a fetch, for use at a return, of the word at `offset` in the struct saved_call. */
struct fetch fetch_saved(size_t offset);

/* Returns a fetch of the `nth` word that the caller passes, counted from 0. */
struct fetch fetch_argument(const struct fetch_place *place, unsigned nth);
/*
 * Sets `ret` to a fetch of a parameter. Returns false if its value is no longer known at `place`,
 * which is so at a return for a parameter that was passed on the stack.
 */
bool fetch_parameter(const struct fetch_place *place, const struct parameter *parameter,
		     struct fetch *ret);
/* Returns a fetch that yields where `address`, an address in the probed file, is in the process. */
struct fetch fetch_in_object(const struct fetch_place *place, uint64_t address);

/* The `finish` of $comm, which puts the address of TASK's name in R0. */
void probe_finish_task_name(struct generator *gen, const struct fetch *fetch, label failed);

/*
 * Makes the fetch of a whole field from `fetch`, which yields a number or, if `type` is a string,
 * the string's address.
 */
struct field_fetch field_fetch_of_value(const struct fetch_place *place, struct fetch fetch,
					struct field_type type);

/* Returns how to read the memory that a pointer at this place leads to. */
enum access fetch_place_access(const struct fetch_place *place);
/* Returns a fetch that always fails, so that its field is shown as unreadable. */
struct fetch fetch_unreadable(const struct fetch_place *place);
/* Returns the parameter that a call passes in its `nth` register, counted from 0, or NULL. */
const struct parameter *probe_find_parameter(const struct probe *probe, unsigned nth);
/*
 * The `finish` of a bit field, which extracts the field from R0. `finish_args` holds the number of
 * bits, the position of the lowest, and whether the field is signed.
 */
void probe_finish_bits(struct generator *gen, const struct fetch *fetch, label failed);
