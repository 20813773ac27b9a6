/* All else is hidden. */
#pragma once

#define exported __attribute__((visibility("default")))

/* A function of LTTng's that a program may be linked to. It takes any arguments. */
#define STUB_RETURNING(name, result) \
	exported int name(void);     \
	int name(void)               \
	{                            \
		return result;       \
	}                            \
	struct name
#define NO_OP_STUB(name) STUB_RETURNING(name, 0)
#define UNSUPPORTED_STUB(name) STUB_RETURNING(name, -ENOSYS)
