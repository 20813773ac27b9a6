#include "runtime/agent/own_status.h"

#include <string.h>

#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

static unsigned number_after(const char *text, const char *label)
{
	const char *at = strstr(text, label);
	unsigned number = 0;
	for (at = at ? at + strlen(label) : ""; *at >= '0' && *at <= '9'; at++)
		number = 10 * number + (*at - '0');
	return number;
}

bool own_status_read(struct own_status *ret)
{
	scoped_sys_fd int fd = sys_open(AT_FDCWD, "/proc/thread-self/status", O_RDONLY, 0);
	char *text = fd < 0 ? NULL : scratch_take();
	if (!text)
		return false;
	int size = sys_read(fd, text, SCRATCH_SIZE - 1);
	text[size < 0 ? 0 : size] = '\0';
	*ret = (struct own_status){ number_after(text, "\nThreads:\t"),
				    number_after(text, "\nSeccomp_filters:\t") };
	// Before Linux 5.9 there is only the mode.
	if (!ret->seccomp_filters)
		ret->seccomp_filters = number_after(text, "\nSeccomp:\t") != 0;
	scratch_return(text);
	return ret->threads;
}
