/* Macros for the symbols that the libraries of compat/ export. All other symbols are hidden. */
#pragma once

#define exported __attribute__((visibility("default")))

/*
 * Defines an LTTng function that a program may be linked to, as a stub that ignores any arguments
 * and returns `result`. The closing `struct name` only absorbs the semicolon.
 */
#define STUB_RETURNING(name, result) \
	exported int name(void);     \
	int name(void)               \
	{                            \
		return result;       \
	}                            \
	struct name
#define NO_OP_STUB(name) STUB_RETURNING(name, 0)
#define UNSUPPORTED_STUB(name) STUB_RETURNING(name, -ENOSYS)
