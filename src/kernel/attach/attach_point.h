/* Describes where a program for probes is to be attached. */
#pragma once

#include "binary/elf_object.h"

/* One instruction to probe, in a file or in the kernel. */
struct attach_point {
	const struct elf_object *object; /* the file, or NULL for the kernel */
	uint64_t location;		 /* the offset in the file, or the address in the kernel */
	uint64_t semaphore;		 /* the file offset of a USDT marker's semaphore, or 0 */
	uint64_t cookie; /* the value that the program gets from bpf_get_attach_cookie() */
	bool is_return;	 /* the probe is a kretprobe or uretprobe */
	/*
	 * The probe is at its event site's own address, such as a function's entry. Such a probe is
	 * attached last, so that no entry is seen without its exit.
	 */
	bool is_entry;
	/*
	 * Points to the event site's `why_untraceable`, which is set if the kernel refuses the
	 * probe.
	 */
	char **why_untraceable;
	/*
	 * How many other points of this kind are at this place and sort before this one. Each needs
	 * a link of its own.
	 */
	uint32_t repeat;
};
