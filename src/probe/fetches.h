/*
 * Builds the fetches that read values at a probe: arguments, parameters and the probed file's
 * variables. The fetches find the probed thread's registers in the struct pt_regs that the register
 * BASE points to. At a return, they find what the entry saved in the struct saved_call whose
 * address is in the frame slot FRAME_STATE.
 */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/probe_site.h"

/* The place at which a fetch will run: a probe's entry or its return. */
struct fetch_place {
	/* The catalog, which has the kernel's symbols. Only fetch_parse() needs it. */
	const struct kernel_catalog *catalog;
	const struct probe *probe;
	bool is_return;
	const struct kernel_event *arguments; /* a USDT marker's arguments, or NULL */
};

/* Returns a fetch, for use at a return, of the word at `offset` in the struct saved_call. */
struct fetch fetch_saved(size_t offset);

/*
 * Returns a fetch of the low word of the vector register with this number. Only a probe that
 * `reads_vectors` may use it.
 */
struct fetch fetch_vector(unsigned number);
/* Returns the number of the vector register with this name, such as "xmm1", or -1. */
int vector_register_find(struct substring name);
/* Returns a fetch of the function's result. A float is in a vector register. */
struct fetch fetch_result(bool is_float);

/* Returns a fetch of the `nth` word of the probed function's arguments, counted from 0. */
struct fetch fetch_argument(const struct fetch_place *place, unsigned nth);
/*
 * Sets `ret` to a fetch of a parameter. Returns false if its value is no longer known at `place`,
 * which is so at a return for one that was passed on the stack or in a vector register, or if the
 * probe cannot read its register.
 */
bool fetch_parameter(const struct fetch_place *place, const struct parameter *parameter,
		     struct fetch *ret);
/*
 * Returns a fetch that converts `address`, an address in the probed file, to the address at which
 * the probed process has it loaded.
 */
struct fetch fetch_in_object(const struct fetch_place *place, uint64_t address);

/*
 * The last step, or `finish`, of the fetch $comm. It puts the address of the thread's name in R0.
 */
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
 * The last step, or `finish`, of a bit field's fetch. It extracts the field from R0. The fetch's
 * `finish_args` hold the number of bits, the position of the lowest, and whether the field is
 * signed.
 */
void probe_finish_bits(struct generator *gen, const struct fetch *fetch, label failed);
