/* Finds how much memory this process may use. */
#pragma once

#include <stdint.h>

/* Returns the bytes of the machine's memory, or the limit of our cgroups if that is less. */
uint64_t memory_limit(void);
