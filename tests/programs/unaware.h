/* Helpers for programs that know nothing of weft, and whose functions the tests patch. */
#pragma once

#include "common.h"

#ifdef __clang__
#define PROBED __attribute__((noinline))
#else
#define PROBED __attribute__((noipa))
#endif

/* Defines a function whose bytes are exactly `body`, with no padding before or after it. */
#define ASM_FUNCTION(name, body)                                                           \
	__asm__(".pushsection .text\n.globl " #name "\n.type " #name ", @function\n" #name \
		":\n.cfi_startproc\n" body "\n.cfi_endproc\n.size " #name ", . - " #name   \
		"\n.popsection")

#define ASM_PADDING __asm__(".pushsection .text\n.p2align 5\n.popsection")

struct scene {
	const char *name;
	void (*play)(char **arguments);
};

/* Plays the scene that the first argument names. The status shows that the program got this far. */
static inline int play_scene(const struct scene *scenes, char **argv)
{
	while (!is(scenes->name, argv[1]))
		scenes++;
	scenes->play(argv + 2);
	return 7;
}
