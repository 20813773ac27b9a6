/*
 * Recovers the probed function's address and its caller's at a kprobe or uprobe. One program serves
 * many attach points, so it learns which function it is in from the cookie: a 64-bit number that
 * weft gives each attach point, and that the kernel passes to the program.
 */
#pragma once

#include "bpf/generator.h"
#include "probe/fields.h"

/*
 * A cookie has the type id of the site's first event in its low 16 bits, and the number of the
 * block to run in the next 16. Its upper half locates the function: in a file, as a signed distance
 * from the attach point; in the kernel, as the low 32 bits of the address.
 */
enum { COOKIE_BLOCK_SHIFT = 16, COOKIE_FUNCTION_SHIFT = 32 };
/* The frame slot in which a program for probes keeps the cookie. */
#define FRAME_COOKIE FRAME_RETURN

/*
 * Returns the fetches of the function's address and its return address. The fetches are valid only
 * where the return address is still in the place that it had at the function's entry. They may
 * overwrite the frame slot FRAME_SPILL.
 */
struct entry_addresses probe_entry_addresses(const struct probe *probe);
