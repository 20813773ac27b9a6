/* The cookie of a probe. */
#pragma once

#include "bpf/generator.h"
#include "probe/fields.h"

/* The upper half leads to the function: from the probed place in a file, or as a kernel's low bits.
 */
enum { COOKIE_BLOCK_SHIFT = 16, COOKIE_FUNCTION_SHIFT = 32 };
#define FRAME_COOKIE FRAME_RETURN

struct entry_addresses probe_entry_addresses(const struct probe *probe);
