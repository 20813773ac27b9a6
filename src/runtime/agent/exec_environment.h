/*
 * Adjusts the environment that an exec is about to pass on. The strings are changed in place, and
 * through the kernel, so a bad or read-only address is only left as it is.
 */
#pragma once

#include "runtime/libweft/thread.h"

/* Finds and keeps the agent's own path. `preloaded` is the value of LD_PRELOAD, or NULL. */
void exec_environment_init(const char *preloaded);

/* Tells the agent in the next program that the filters which it will inherit have been read. */
void exec_environment_count_filters(uint64_t environment);

/*
 * Blanks weft's libraries out of LD_PRELOAD if the next program could not read the agent's file.
 * That program's loader would otherwise print an error among the program's own output.
 */
void exec_environment_hide_agent(struct thread_row *row, uint64_t environment);
/* Undoes that, if the exec has failed, or if it was made by a child that shared this memory. */
void exec_environment_restore(struct thread_row *row);
