/* What LTTng's helper libraries call, if a script still preloads them, and its agents. */
#include <string.h>

#include "compat/tracepoints.h"
#include "compat/watcher_thread.h"

exported void lttng_ust_after_fork_child(void), lttng_ust_dl_update(void);
exported char *lttng_ust_strerror(int code);
exported int lttng_ust_loaded = 1;

void lttng_ust_after_fork_child(void)
{
	watcher_start();
}

void lttng_ust_dl_update(void)
{
	weft_compat_survey();
}

char *lttng_ust_strerror(int code)
{
	return strerror(code < 0 ? -code : code);
}

NEEDLESS(lttng_ust_before_fork);
NEEDLESS(lttng_ust_after_fork_parent);
NEEDLESS(lttng_ust_after_setns);
NEEDLESS(lttng_ust_after_unshare);
NEEDLESS(lttng_ust_after_setuid);
NEEDLESS(lttng_ust_after_setgid);
NEEDLESS(lttng_ust_after_seteuid);
NEEDLESS(lttng_ust_after_setegid);
NEEDLESS(lttng_ust_after_setreuid);
NEEDLESS(lttng_ust_after_setregid);
NEEDLESS(lttng_ust_after_setresuid);
NEEDLESS(lttng_ust_after_setresgid);
NEEDLESS(lttng_ust_init_thread);
NEEDLESS(lttng_ust_context_procname_reset);
NEEDLESS(lttng_ust_libc_wrapper_malloc_ctor);
/* A provider of contexts is told that it could not be registered. */
exported void *lttng_ust_context_provider_register(void);

void *lttng_ust_context_provider_register(void)
{
	return NULL;
}

NEEDLESS(lttng_ust_context_provider_unregister);
