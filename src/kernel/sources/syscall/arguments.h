/* The arguments that are more than numbers. */
#pragma once

#include "kernel/sources/syscall/syscall_site.h"

/* Where an argument is more than a number, changes its field and its reading. */
void syscall_refine_argument(const struct event_site *site, const char *type, struct field *field,
			     struct field_fetch *field_fetch);
/* Adds the fields that show what arguments point to, such as a socket's address. */
void syscall_add_derived(struct event_site *site);
