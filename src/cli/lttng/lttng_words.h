/* Wording that several subcommands share with LTTng 2.13, because scripts look for it. */
#pragma once

#include "control/config/session_config.h"

/* A printf() format, which takes the session's name and the archived chunk's path. */
#define CHUNK_MESSAGE "Trace chunk archive for session %s is now readable at %s"

static inline const char *lttng_domain_name(enum domain domain)
{
	return domain == DOMAIN_KERNEL ? "kernel" : "ust";
}
