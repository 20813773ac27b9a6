/*
 * The functions of liblttng-ust that LTTng's agents call, and that its helper libraries call if a
 * script still preloads them. Most have nothing to do under weft.
 */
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

NO_OP_STUB(lttng_ust_before_fork);
NO_OP_STUB(lttng_ust_after_fork_parent);
NO_OP_STUB(lttng_ust_after_setns);
NO_OP_STUB(lttng_ust_after_unshare);
NO_OP_STUB(lttng_ust_after_setuid);
NO_OP_STUB(lttng_ust_after_setgid);
NO_OP_STUB(lttng_ust_after_seteuid);
NO_OP_STUB(lttng_ust_after_setegid);
NO_OP_STUB(lttng_ust_after_setreuid);
NO_OP_STUB(lttng_ust_after_setregid);
NO_OP_STUB(lttng_ust_after_setresuid);
NO_OP_STUB(lttng_ust_after_setresgid);
NO_OP_STUB(lttng_ust_init_thread);
NO_OP_STUB(lttng_ust_context_procname_reset);
NO_OP_STUB(lttng_ust_libc_wrapper_malloc_ctor);
exported void *lttng_ust_context_provider_register(void);

/* Tells a provider of application contexts that it could not be registered. */
void *lttng_ust_context_provider_register(void)
{
	return NULL;
}

NO_OP_STUB(lttng_ust_context_provider_unregister);
