/* Reads from /proc what the recorder needs to know about another process, even in a container. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "runtime/shm/control_page.h"

/* One process. The ids are those of the recorder's namespaces, except in `published`. */
struct process {
	uint32_t pid;
	/*
	 * The process's id, which differs from `pid` if `pid` names another thread than the main
	 * one.
	 */
	uint32_t tgid;
	uint32_t parent;
	uint64_t start; /* when the process started, in clock ticks since boot */
	uid_t uid;	/* the effective user */
	gid_t gid;
	uint32_t cgroup_ns;		    /* the inode of the process's cgroup namespace */
	struct published_process published; /* the identity by which the process knows itself */
};

/* Reads the process `pid` into `ret`. Returns false if the process has ended. */
bool process_read(uint32_t pid, struct process *ret);
/* Returns the id that a thread has in its own PID namespace, or 0 if the thread has ended. */
uint32_t process_inner_tid(uint32_t pid, uint32_t tid);
/*
 * Returns the id that a process has in its own PID namespace. Returns 0 if that is the recorder's
 * namespace, or if `pid` is not a process.
 */
uint32_t process_nested_pid(uint32_t pid);
/* Returns the inode of the recorder's own PID namespace. */
uint32_t process_own_pid_ns(void);
/*
 * Returns whether the recorder can find every process of the namespace `pid_ns` in /proc, so that a
 * process that it does not find there must have ended.
 */
bool process_would_be_seen(uint32_t pid_ns);
/*
 * Opens the run directory that a process uses, below that process's root, or returns -1. A process
 * can name any directory in its environment, so only one on tmpfs that its user may write to is
 * accepted.
 */
int process_open_rundir(const struct process *process);

/*
 * Opens `path` below `root_fd` with O_PATH, using only the rights of `uid` and `gid`. Returns -1
 * unless that user has the access `mode`, such as R_OK, to `path`/`inside`, or to `path` itself if
 * `inside` is empty. A `root_fd` of -1 is the recorder's own root.
 */
int open_as_user(uid_t uid, gid_t gid, int root_fd, const char *path, const char *inside, int mode);

/* Returns the value of WEFT_RUNDIR that a process was started with, or NULL. The caller frees it.
 */
char *process_named_rundir(uint32_t pid);

/* Returns a thread of the process that has not ended, since its first thread may have, or `pid`. */
pid_t process_living_thread(pid_t pid);

/*
 * Returns the number at `index` on the line of a /proc/PID/status that `key` begins, or the line's
 * last number if it has fewer. Returns 0 if there is no such line, or if `status` is NULL.
 */
uint32_t status_number(const char *status, const char *key, unsigned index);
