/* libweft's memory. It takes no lock, and is never freed: another thread may always hold it. */
#pragma once

#include <stddef.h>

/* Zeroed and aligned to a cache line, or NULL. */
void *arena_allocate(size_t size);
const char *arena_copy_text(const char *text);
