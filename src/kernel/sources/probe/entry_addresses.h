/*
 * Recovers the probed function's address and its caller's at a kprobe or uprobe. One program serves
 * many attach points, so it learns which function it is in from the attach point's cookie.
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
 * Returns the fetches of the function's address and its return address. They are valid wherever the
 * return address is as at the entry, and may overwrite FRAME_SPILL.
 */
struct entry_addresses probe_entry_addresses(const struct probe *probe);
