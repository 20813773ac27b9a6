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

struct fetch fetch_register(int offset);
/* At a return: a word of the struct call_frame. */
struct fetch fetch_kept(size_t offset);
/* The offset in struct pt_regs, or -1. */
int register_find(struct word name);

/* Counted from 0. */
struct fetch fetch_argument(const struct fetch_place *place, unsigned nth);
/* False if it is not at hand there. */
bool fetch_parameter(const struct fetch_place *place, const struct parameter *parameter,
		     struct fetch *ret);
/* The address of something in the probe's file. */
struct fetch fetch_in_object(const struct fetch_place *place, uint64_t address);

void probe_finish_name(struct generator *gen, const struct fetch *fetch, label failed);

/* Gives a fetch that is all that a number or a string needs its holding. */
struct field_fetch field_fetch_of_value(const struct fetch_place *place, struct fetch fetch,
					struct field_type type);

/*
 * "[NAME=]FETCH[:TYPE]". Without NAME, the field has none unless it is a member. The field must be
 * destroyed after a failure too. An error that would be one for any function is of usage.
 */
struct error *fetch_parse(const struct fetch_place *place, const char *text, struct field *field,
			  struct field_fetch *ret);

/* The reverse, without the NAME. False if the kernel's syntax cannot say it. */
bool fetch_print(struct text *out, const struct probe *probe, const struct field *field,
		 const struct field_fetch *field_fetch);
