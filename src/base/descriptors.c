#include "base/descriptors.h"

#include <fcntl.h>
#include <sys/param.h>

#include "base/memory.h"

enum { RESERVE = 64 };

struct rlimit descriptors_given_limit(void)
{
	static struct rlimit given;
	if (!given.rlim_max)
		getrlimit(RLIMIT_NOFILE, &given);
	return given;
}

void descriptors_raise_limit(void)
{
	rlim_t most = descriptors_given_limit().rlim_max;
	setrlimit(RLIMIT_NOFILE, &(struct rlimit){ most, most });
}

bool descriptors_are_scarce(void)
{
	struct rlimit limit;
	scoped_fd int lowest_free = open("/", O_PATH | O_CLOEXEC);
	return lowest_free < 0 || getrlimit(RLIMIT_NOFILE, &limit) < 0 ||
	       lowest_free + MIN(RESERVE, limit.rlim_cur / 4) >= limit.rlim_cur;
}
