#include "base/descriptors.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/dir_listing.h"
#include "base/memory.h"

/* The number of descriptors to leave free, unless that is more than a third of the limit. */
enum { RESERVE = 64 };

struct rlimit descriptors_original_limit(void)
{
	static struct rlimit original;
	if (!original.rlim_max)
		getrlimit(RLIMIT_NOFILE, &original);
	return original;
}

void descriptors_raise_limit(void)
{
	rlim_t hard_limit = descriptors_original_limit().rlim_max;
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ hard_limit, hard_limit });
}

bool descriptors_are_scarce(void)
{
	scoped_dir DIR *listing = dir_open(AT_FDCWD, "/proc/self/fd");
	rlim_t used = 0;
	while (dir_next(listing))
		used++;
	struct rlimit limit;
	return getrlimit(RLIMIT_NOFILE, &limit) == 0 &&
	       used + MIN(RESERVE, limit.rlim_cur / 3) >= limit.rlim_cur;
}
