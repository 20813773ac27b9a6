#include "trigger/name_expiry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "ctf/read/reader.h"
#include "runtime/shm/proc.h"
#include "target/process.h"

struct liveness_check {
	struct liveness base;
	uint32_t own_pid_ns;
	/* The processes of other PID namespaces. They are listed when the first is asked about. */
	struct map foreign;
	bool has_foreign;
};

static uint64_t process_key(uint32_t pid_ns, uint32_t pid)
{
	return (uint64_t)pid_ns << 32 | pid;
}

static void list_foreign(struct liveness_check *check)
{
	scoped_dir DIR *listing = dir_open(AT_FDCWD, "/proc");
	for (uint32_t pid; (pid = dir_next_id(listing));) {
		struct process process;
		if (proc_namespace(pid, "pid") != check->own_pid_ns && process_read(pid, &process))
			map_put(&check->foreign,
				process_key(process.published.pid_ns, process.published.pid),
				check);
	}
	check->has_foreign = true;
}

/* In another namespace, a thread is taken to last as long as its process. */
static bool has_ended(const struct liveness *base, uint32_t pid_ns, uint32_t pid, uint32_t tid)
{
	struct liveness_check *check = (struct liveness_check *)base;
	if (!pid)
		return false;
	// A writer with no /proc cannot tell its namespace.
	if (!pid_ns || pid_ns == check->own_pid_ns)
		return syscall(SYS_tgkill, pid, tid ? tid : pid, 0) < 0 && errno == ESRCH;
	if (!check->has_foreign)
		list_foreign(check);
	return !map_get(&check->foreign, process_key(pid_ns, pid));
}

void expire_ended_names(struct reader *reader)
{
	struct liveness_check check = { { has_ended }, .own_pid_ns = proc_namespace(0, "pid") };
	reader_expire_names(reader, &check.base);
	map_destroy(&check.foreign, NULL);
}
