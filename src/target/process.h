/* What the recorder needs to know of another process. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "runtime/shm/control_page.h"

struct process {
	uint32_t pid; /* in the recorder's namespace */
	uint32_t tgid;
	uint32_t parent;
	uint64_t start;
	uid_t uid;
	gid_t gid;
	uint32_t cgroup_ns;
	struct published_process published; /* how it knows itself */
};

/* False if it has ended. */
bool process_read(uint32_t pid, struct process *ret);
/* The id that a thread has in its own PID namespace, or 0 if it has ended. */
uint32_t process_inner_tid(uint32_t pid, uint32_t tid);
/* The inode of the recorder's own PID namespace. */
uint32_t process_own_pid_ns(void);
/* Whether a search of /proc finds every process of a namespace, so that a missing one has ended. */
bool process_would_be_seen(uint32_t pid_ns);
/*
 * Opens the run directory that the process uses, as it sees it, or gives -1. Its environment is its
 * own to set, so a directory named there must be one that its user can write to.
 */
int process_open_rundir(const struct process *process);

/* With O_PATH, if that user has such access to it, or to the name inside it. Otherwise -1. */
int open_as_user(uid_t uid, gid_t gid, int root_fd, const char *path, const char *inside, int mode);
