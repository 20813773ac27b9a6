/*
 * libweft's allocator, which takes no lock and never calls malloc(). Its memory is never freed,
 * because another thread could still be using it at any time.
 */
#pragma once

#include <stddef.h>

/* Returns zeroed memory that is aligned to a cache line, or NULL if there is none. */
void *arena_allocate(size_t size);
/* Returns a permanent copy of `text`, or NULL if there is no memory. */
const char *arena_copy_text(const char *text);
