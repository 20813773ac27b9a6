/* Bytes for identifiers that must not repeat. */
#pragma once

#include <stddef.h>

void random_fill(void *bytes, size_t size);
