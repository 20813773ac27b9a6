/* All else is hidden. */
#pragma once

#define exported __attribute__((visibility("default")))

/* A function of LTTng's that a program may be linked to. It takes any arguments. */
#define ANSWERING(name, result)  \
	exported int name(void); \
	int name(void)           \
	{                        \
		return result;   \
	}                        \
	struct name
#define NEEDLESS(name) ANSWERING(name, 0)
#define UNSUPPORTED(name) ANSWERING(name, -ENOSYS)
