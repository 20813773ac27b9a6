/* Reads the calling thread's contexts, for filters and records. Call thread_enter() first. */
#pragma once

#include "runtime/event/context.h"
#include "runtime/libweft/attachment.h"

enum { CONTEXTS_SIZE_MAX = NAME_SIZE + 8 * (APPLICATION_CONTEXTS + CONTEXT_COUNTERS_MAX) };

/*
 * Fills in `words`, indexed by enum context, in the form that filter programs read. The user ids,
 * group ids and namespaces are filled in only if the recorder uses any of them.
 */
void contexts_read(const struct attachment *attachment, uint64_t words[APPLICATION_CONTEXTS]);

/*
 * Writes the contexts and perf counters that the recorder records to `into`, as a ring stores them.
 * Returns their size in bytes.
 */
size_t contexts_store(const struct attachment *attachment, char into[CONTEXTS_SIZE_MAX]);
