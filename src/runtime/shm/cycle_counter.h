/* Reads the processor's cycle counter, with which `--clock fast` stamps events. */
#pragma once

#include <stdint.h>

#if defined(__x86_64__)

/*
 * The kernel's name for the cycle counter. The counter is known to agree across CPUs only while the
 * kernel uses it as its clock source.
 */
#define CYCLE_COUNTER_CLOCK_SOURCE "tsc"

static inline uint64_t cycle_counter_read(void)
{
	return __builtin_ia32_rdtsc();
}

/* Reads the counter only after all earlier instructions, as the kernel's clock does. */
static inline uint64_t cycle_counter_read_ordered(void)
{
	__asm__ volatile("lfence" ::: "memory");
	return cycle_counter_read();
}

#elif defined(__aarch64__)

#define CYCLE_COUNTER_CLOCK_SOURCE "arch_sys_counter"

static inline uint64_t cycle_counter_read(void)
{
	uint64_t count;
	__asm__ volatile("mrs %0, cntvct_el0" : "=r"(count));
	return count;
}

static inline uint64_t cycle_counter_read_ordered(void)
{
	__asm__ volatile("isb" ::: "memory");
	return cycle_counter_read();
}

#else
#error "weft runs on x86-64 and arm64"
#endif
