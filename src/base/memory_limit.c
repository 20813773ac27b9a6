#include "base/memory_limit.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"

/* The file holds a number of bytes, or the word "max". */
static uint64_t read_limit(const char *cgroup, const char *name)
{
	scoped_free char *text = file_read_system("/sys/fs/cgroup%s/%s", cgroup, name);
	uint64_t bytes = text ? strtoull(text, NULL, 10) : 0;
	return bytes ? bytes : UINT64_MAX;
}

uint64_t memory_limit(void)
{
	uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	scoped_free char *lines = file_read_system("/proc/self/cgroup");
	char *line = lines ? strstr(lines, "0::/") : NULL;
	if (!line)
		return limit;
	char *cgroup = line + strlen("0::");
	for (char *end = cgroup + strcspn(cgroup, "\n"); end; end = strrchr(cgroup, '/')) {
		*end = '\0';
		uint64_t hard = read_limit(cgroup, "memory.max"),
			 soft = read_limit(cgroup, "memory.high");
		limit = MIN(limit, MIN(hard, soft));
	}
	return limit;
}
