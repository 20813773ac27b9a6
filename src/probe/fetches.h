/* Fetches as the kernel's probe definitions write them, and members by their names. */
#pragma once

#include "kernel/attach/kernel_source.h"
#include "probe/probe_site.h"

/* Where a fetch is read. */
struct fetch_place {
	const struct kernel_catalog *catalog;
	const struct probe *probe;
	bool is_return;
	const struct kernel_event *arguments; /* a marker's */
};

/* At a return: a word of the struct saved_call. */
struct fetch fetch_saved(size_t offset);

/* Counted from 0. */
struct fetch fetch_argument(const struct fetch_place *place, unsigned nth);
/* False if it is not at hand there. */
bool fetch_parameter(const struct fetch_place *place, const struct parameter *parameter,
		     struct fetch *ret);
/* The address of something in the probe's file. */
struct fetch fetch_in_object(const struct fetch_place *place, uint64_t address);

void probe_finish_task_name(struct generator *gen, const struct fetch *fetch, label failed);

/* Gives a fetch that is all that a number or a string needs its holding. */
struct field_fetch field_fetch_of_value(const struct fetch_place *place, struct fetch fetch,
					struct field_type type);

enum access fetch_place_access(const struct fetch_place *place);
struct fetch fetch_unreadable(const struct fetch_place *place);
const struct parameter *probe_find_parameter(const struct probe *probe, unsigned nth);
void probe_finish_bits(struct generator *gen, const struct fetch *fetch, label failed);
