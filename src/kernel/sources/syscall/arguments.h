/*
 * Decodes the arguments of system calls that are more than numbers: strings, argv, socket addresses
 * and returned descriptors.
 */
#pragma once

#include "kernel/sources/syscall/syscall_site.h"

/*
 * Corrects an argument's field and fetch where its C `type` alone would mislead. For example, this
 * decides whether a char pointer is a string or a buffer.
 */
void syscall_refine_argument(const struct event_site *site, const char *type, struct field *field,
			     struct field_fetch *field_fetch);
/* Adds the fields that show what the call's arguments point to, such as a socket's address. */
void syscall_add_derived(struct event_site *site);
