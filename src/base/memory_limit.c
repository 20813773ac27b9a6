#include "base/memory_limit.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"

/* Each of these files holds a number of bytes, or the word "max". */
static const struct {
	const char *controllers; /* as in /proc/PID/cgroup, where cgroup v2 has none */
	const char *name;
} limit_files[] = {
	{ "", "memory.max" },
	{ "", "memory.high" },
	{ "memory", "memory.limit_in_bytes" },
};

/* A container may see its own cgroup at the top, and so lack the directories below that. */
static uint64_t read_lowest(const char *top, const char *cgroup, const char *name)
{
	uint64_t limit = UINT64_MAX;
	scoped_free char *path = xstrdup(cgroup);
	for (char *end = path + strlen(path); end; end = strrchr(path, '/')) {
		*end = '\0';
		scoped_free char *text = file_read_system("%s%s/%s", top, path, name);
		uint64_t bytes = text ? strtoull(text, NULL, 10) : 0;
		limit = bytes ? MIN(limit, bytes) : limit;
	}
	return limit;
}

uint64_t memory_limit_of_cgroups(const char *root, const char *membership)
{
	uint64_t limit = UINT64_MAX;
	scoped_free char *lines = xstrdup(membership);
	for (char *rest = lines; rest;) {
		char *cgroup = strsep(&rest, "\n");
		strsep(&cgroup, ":");
		const char *controllers = strsep(&cgroup, ":");
		for (size_t i = 0; cgroup && i < COUNT_OF(limit_files); i++) {
			if (strcmp(controllers, limit_files[i].controllers) != 0)
				continue;
			scoped_free char *top = xasprintf("%s/%s", root, controllers);
			uint64_t lowest = read_lowest(top, cgroup, limit_files[i].name);
			limit = MIN(limit, lowest);
		}
	}
	return limit;
}

uint64_t memory_limit(void)
{
	uint64_t machine = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();
	scoped_free char *membership = file_read_system("/proc/self/cgroup");
	uint64_t cgroups = memory_limit_of_cgroups("/sys/fs/cgroup", membership ? membership : "");
	return MIN(machine, cgroups);
}
