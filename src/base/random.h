/* Random bytes for identifiers that must not repeat. */
#pragma once

#include <stddef.h>

/*
 * Fills `bytes` with random data without blocking. If the kernel has no entropy yet, the data comes
 * from the time and the process ID, so it must not be used as a secret.
 */
void random_fill(void *bytes, size_t size);
