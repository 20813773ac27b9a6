/* The words of LTTng 2.13 that several commands print, because scripts look for them. */
#pragma once

#include "control/config/session_config.h"

/* It takes the session's name and the chunk's path. */
#define CHUNK_MESSAGE "Trace chunk archive for session %s is now readable at %s"

static inline const char *lttng_domain_name(enum domain domain)
{
	return domain == DOMAIN_KERNEL ? "kernel" : "ust";
}
