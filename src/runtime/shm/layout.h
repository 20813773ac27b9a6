/*
 * The rules for all the files that applications and recorders share as memory.
 *
 *  - A file of zeros is valid, so anyone may create a file, and racing creators agree.
 *  - A file reaches its full size only once its pages are allocated. Whoever sees that size can
 *    touch the pages without SIGBUS, however full the run directory is.
 *  - Programs link libweft statically, so a released layout never changes. A later version may use
 *    spare bytes. A side that meets a version that it does not know refuses to use the file.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && sizeof(void *) == 8,
	       "weft needs a 64-bit little-endian machine");

enum {
	LAYOUT_VERSION = 1,
	/*
	 * The version of a recorder's description (control_page.h) if its rings differ in size.
	 * Nothing else that is shared ever has this version.
	 */
	LAYOUT_WITH_SMALL_RINGS = 2,
	/* The sections of a file begin at multiples of this, which is the largest page size. */
	SECTION_ALIGN = 65536,
	CPU_LIMIT = 4096, /* the most CPUs that the layouts have room for */
};

static inline uint64_t align_up(uint64_t value, uint64_t power_of_two)
{
	return (value + power_of_two - 1) & ~(power_of_two - 1);
}

#define load_relaxed(pointer) atomic_load_explicit(pointer, memory_order_relaxed)
#define load_acquire(pointer) atomic_load_explicit(pointer, memory_order_acquire)
#define store_relaxed(pointer, value) atomic_store_explicit(pointer, value, memory_order_relaxed)
#define store_release(pointer, value) atomic_store_explicit(pointer, value, memory_order_release)
#define add_relaxed(pointer, value) atomic_fetch_add_explicit(pointer, value, memory_order_relaxed)
