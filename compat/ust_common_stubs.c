/*
 * The parts of liblttng-ust-common that have nothing to do under weft. LTTng's own helper libraries
 * call them, if a script still preloads those. Most protect the tracer's descriptors and
 * thread-local variables, and weft has none that need it. The clock and getcpu plugins are refused.
 */
#include <stdio.h>

#include "compat/exported.h"
#include "runtime/shm/raw_syscalls.h"

exported int lttng_ust_safe_close_fd(int fd, int (*close_it)(int));
exported int lttng_ust_safe_fclose_stream(FILE *stream, int (*close_it)(FILE *));
exported int lttng_ust_safe_closefrom_fd(int first, int (*close_it)(int));
exported int lttng_ust_safe_close_range_fd(unsigned first, unsigned last, int flags,
					   int (*close_them)(unsigned, unsigned, int));
exported int lttng_ust_add_fd_to_tracker(int fd);

int lttng_ust_safe_close_fd(int fd, int (*close_it)(int))
{
	return close_it(fd);
}

int lttng_ust_safe_fclose_stream(FILE *stream, int (*close_it)(FILE *))
{
	return close_it(stream);
}

int lttng_ust_safe_closefrom_fd(int first, int (*close_it)(int))
{
	if (syscall(SYS_close_range, first, ~0U, 0) == 0)
		return 0;
	for (long fd = first, end = sysconf(_SC_OPEN_MAX); fd < end; fd++)
		close_it((int)fd);
	return 0;
}

int lttng_ust_safe_close_range_fd(unsigned first, unsigned last, int flags,
				  int (*close_them)(unsigned, unsigned, int))
{
	return close_them(first, last, flags);
}

int lttng_ust_add_fd_to_tracker(int fd)
{
	return fd;
}

NO_OP_STUB(lttng_ust_common_ctor);
NO_OP_STUB(lttng_ust_common_alloc_tls);
NO_OP_STUB(lttng_ust_lock_fd_tracker);
NO_OP_STUB(lttng_ust_unlock_fd_tracker);
NO_OP_STUB(lttng_ust_delete_fd_from_tracker);
NO_OP_STUB(lttng_ust_cancelstate_disable_push);
NO_OP_STUB(lttng_ust_cancelstate_disable_pop);
NO_OP_STUB(lttng_ust_urcu_before_fork);
NO_OP_STUB(lttng_ust_urcu_after_fork_parent);
NO_OP_STUB(lttng_ust_urcu_after_fork_child);

UNSUPPORTED_STUB(lttng_ust_getcpu_override);
UNSUPPORTED_STUB(lttng_ust_enable_trace_clock_override);
UNSUPPORTED_STUB(lttng_ust_trace_clock_set_read64_cb);
UNSUPPORTED_STUB(lttng_ust_trace_clock_set_freq_cb);
UNSUPPORTED_STUB(lttng_ust_trace_clock_set_uuid_cb);
UNSUPPORTED_STUB(lttng_ust_trace_clock_set_name_cb);
UNSUPPORTED_STUB(lttng_ust_trace_clock_set_description_cb);
UNSUPPORTED_STUB(lttng_ust_trace_clock_get_read64_cb);
UNSUPPORTED_STUB(lttng_ust_trace_clock_get_freq_cb);
UNSUPPORTED_STUB(lttng_ust_trace_clock_get_uuid_cb);
UNSUPPORTED_STUB(lttng_ust_trace_clock_get_name_cb);
UNSUPPORTED_STUB(lttng_ust_trace_clock_get_description_cb);

/* liblttng-ust-ctl reads these two. Null means that neither the clock nor getcpu is overridden. */
exported void *lttng_ust_trace_clock, *lttng_ust_get_cpu_sym;
