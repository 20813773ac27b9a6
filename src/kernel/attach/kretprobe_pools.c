#include "kernel/attach/kretprobe_pools.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/units.h"
#include "event/perf_event.h"
#include "kernel/attach/tracefs.h"

#define GROUP "weft_returns"

/* POOL_MAX is the kernel's limit. ALL_POOLS_MAX keeps all the pools within about 16 MiB. */
enum { POOL_MAX = 4096, ALL_POOLS_MAX = 256 * 1024 };

unsigned kretprobe_pool_size(size_t probe_count)
{
	unsigned size = MIN(POOL_MAX, ALL_POOLS_MAX / MAX(probe_count, 1));
	return size > 2 * (unsigned)get_nprocs_conf() ? size : 0;
}

/*
 * Truncating the file would remove everybody's probes. The lock keeps one recorder from removing a
 * definition that another has made but not yet opened.
 */
static int open_definitions(int tracefs_fd)
{
	int fd = openat(tracefs_fd, "kprobe_events", O_WRONLY | O_APPEND | O_CLOEXEC);
	if (fd >= 0)
		flock(fd, LOCK_EX);
	return fd;
}

int kretprobe_pool_open(uint64_t function, unsigned size)
{
	scoped_fd int tracefs_fd = tracefs_mount(true);
	scoped_fd int fd = open_definitions(tracefs_fd);
	// The time makes the name unique. Recorders in different containers can have the same pid.
	struct timespec now;
	clock_gettime(CLOCK_REALTIME, &now);
	scoped_free char *name = xasprintf("r%lld_%ld", (long long)now.tv_sec, now.tv_nsec);
	if (fd < 0 || dprintf(fd, "r%u:" GROUP "/%s 0x%" PRIx64 "\n", size, name, function) < 0)
		return -1;
	scoped(format_destroy) struct tracepoint_format format;
	error_destroy(format_read(tracefs_fd, GROUP, name, &format));
	struct perf_event_attr attributes = { .type = PERF_TYPE_TRACEPOINT,
					      .size = sizeof(attributes),
					      .config = format.id,
					      .disabled = 1 };
	return format.id ? perf_open(&attributes, -1, sched_getcpu()) : -1;
}

void kretprobe_pools_remove_unused(void)
{
	scoped_fd int tracefs_fd = tracefs_mount(true);
	scoped_fd int fd = open_definitions(tracefs_fd);
	scoped_text struct text lines = { 0 };
	if (fd < 0 || file_read(tracefs_fd, "kprobe_events", 16 * MIB, &lines))
		return;
	// The kernel refuses to remove a definition that is open.
	for (const char *at = text_string(&lines); (at = strstr(at, ":" GROUP "/")); at++)
		dprintf(fd, "-%.*s\n", (int)strcspn(at, " \n"), at);
}
