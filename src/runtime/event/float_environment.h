/*
 * Lets libweft compute with floats without disturbing the application, which may have made
 * floating-point exceptions trap, chosen another rounding mode, or be about to test the exception
 * flags. From `scoped_floats` to the end of its block the default settings apply, and afterwards
 * the application's settings and flags are as they were.
 *
 * Inside such a block, operands must come from memory and results must go to memory. Otherwise the
 * compiler could move the computation out of the block.
 */
#pragma once

#include <stdint.h>

struct float_state {
	uint64_t control;
	uint64_t flags;
};

#ifdef __x86_64__
static inline struct float_state floats_get(void)
{
	uint32_t word;
	__asm__ volatile("stmxcsr %0" : "=m"(word) : : "memory");
	return (struct float_state){ word & ~0x3f, word & 0x3f };
}

static inline void floats_set(struct float_state state)
{
	uint32_t word = state.control | state.flags;
	__asm__ volatile("ldmxcsr %0" : : "m"(word) : "memory");
}

enum { FLOAT_CONTROL_DEFAULT = 0x1f80 };
#else
static inline struct float_state floats_get(void)
{
	struct float_state state;
	__asm__ volatile("mrs %0, fpcr; mrs %1, fpsr"
			 : "=r"(state.control), "=r"(state.flags)
			 :
			 : "memory");
	return state;
}

static inline void floats_set(struct float_state state)
{
	__asm__ volatile("msr fpcr, %0; msr fpsr, %1"
			 :
			 : "r"(state.control), "r"(state.flags)
			 : "memory");
}

enum { FLOAT_CONTROL_DEFAULT = 0 };
#endif

/*
 * Switches to the default settings, and returns the state to restore. Writing the control register
 * is slow, so it is done only if the settings differ.
 */
static inline struct float_state floats_enter(void)
{
	struct float_state state = floats_get();
	if (state.control != FLOAT_CONTROL_DEFAULT)
		floats_set((struct float_state){ FLOAT_CONTROL_DEFAULT, state.flags });
	return state;
}

static inline void floats_leave(const struct float_state *before)
{
	struct float_state now = floats_get();
	if (now.control != before->control || now.flags != before->flags)
		floats_set(*before);
}

#define scoped_floats                                                                     \
	__attribute__((cleanup(floats_leave), unused)) struct float_state floats_before = \
		floats_enter()

/* Converts a double to a float. Both are passed as their bits. */
static inline uint32_t float_narrow(uint64_t bits)
{
	volatile union {
		uint64_t bits;
		double real;
		float narrow;
	} number = { bits };
	scoped_floats;
	number.narrow = (float)number.real;
	return (uint32_t)number.bits;
}
