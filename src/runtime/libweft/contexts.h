/* The contexts of the thread that is writing. All of it needs thread_enter() first. */
#pragma once

#include "runtime/event/context.h"
#include "runtime/libweft/attachment.h"

enum { CONTEXTS_SIZE_MAX = NAME_SIZE + 8 * (APPLICATION_CONTEXTS + CONTEXT_COUNTERS_MAX) };

/* A word for each context that the session uses, as a filter reads it. */
void contexts_read(const struct attachment *attachment, uint64_t words[APPLICATION_CONTEXTS]);

/* Lays out those that the session records, as a ring stores them, and gives their size. */
size_t contexts_store(const struct attachment *attachment, char into[CONTEXTS_SIZE_MAX]);
