#include "target/process.h"

#include <linux/magic.h>

#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/vfs.h>

#include "base/cursor.h"
#include "base/dir_listing.h"
#include "base/file.h"
#include "base/path.h"
#include "base/units.h"
#include "binary/elf_object.h"
#include "ctf/sidecar/thread_names.h"
#include "runtime/shm/proc.h"
#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"
#include "target/id_map.h"

uint32_t status_number(const char *status, const char *key, unsigned index)
{
	const char *at = status ? strstr(status, key) : NULL;
	uint32_t number = 0;
	at = at ? at + strlen(key) : "";
	for (unsigned i = 0; i <= index && *at == '\t'; i++)
		number = strtoul(at, (char **)&at, 10);
	return number;
}

static bool read_once(uint32_t pid, struct process *ret)
{
	struct proc_stat stat;
	scoped_free char *status = file_read_system("/proc/%u/status", pid);
	if (!status || !proc_stat_read(pid, &stat) || stat.ended)
		return false;
	struct time_offsets offsets = { 0 };
	proc_time_offsets(&offsets);
	uint32_t inner_pid = status_number(status, "\nNSpid:", UINT32_MAX);
	// A process that is not dumpable hides its namespaces even from its own user.
	uint32_t pid_ns = proc_namespace(pid, "pid");
	uint32_t cgroup_ns = proc_namespace(pid, "cgroup");
	*ret = (struct process){
		.pid = pid,
		.tgid = status_number(status, "\nTgid:", 0),
		.parent = stat.parent,
		.start = stat.start,
		.uid = status_number(status, "\nUid:", 1),
		.gid = status_number(status, "\nGid:", 1),
		.cgroup_ns = cgroup_ns ? cgroup_ns : proc_namespace(0, "cgroup"),
		.published = { inner_pid ? inner_pid : pid,
			       pid_ns ? pid_ns : proc_namespace(0, "pid"),
			       stat.start - offsets.boottime / NS_PER_TICK, 0 },
	};
	return true;
}

bool process_read(uint32_t pid, struct process *ret)
{
	// When another thread calls exec, it takes over the first thread's id. A read at that
	// instant finds the first thread, which has ended, and the next read finds its successor.
	if (read_once(pid, ret))
		return true;
	return read_once(pid, ret);
}

uint32_t process_inner_tid(uint32_t pid, uint32_t tid)
{
	scoped_free char *status = file_read_system("/proc/%u/task/%u/status", pid, tid);
	return status ? status_number(status, "\nNSpid:", UINT32_MAX) : 0;
}

uint32_t process_nested_pid(uint32_t pid)
{
	scoped_free char *status = file_read_system("/proc/%u/status", pid);
	const char *ids = status ? strstr(status, "\nNSpid:\t") : NULL;
	if (!ids || status_number(status, "\nTgid:", 0) != pid)
		return 0;
	// The line has an id for each namespace from the recorder's inwards.
	ids += strlen("\nNSpid:\t");
	return ids[strcspn(ids, "\t\n")] == '\t' ? status_number(status, "\nNSpid:", UINT32_MAX) :
						   0;
}

uint32_t process_own_pid_ns(void)
{
	static uint32_t pid_ns;
	return pid_ns = pid_ns ? pid_ns : proc_namespace(0, "pid");
}

bool process_would_be_seen(uint32_t pid_ns)
{
	return pid_ns && process_own_pid_ns() == INITIAL_PID_NS && geteuid() == 0;
}

char *process_named_rundir(uint32_t pid)
{
	scoped_free char *path = xasprintf("/proc/%u/environ", pid);
	scoped_text struct text environment = { 0 };
	if (file_read(AT_FDCWD, path, 16 * MIB, &environment))
		return NULL;
	struct cursor cursor = cursor_over(environment.data, environment.length);
	const char key[] = RUNDIR_VARIABLE "=";
	for (const char *entry; (entry = cursor_string(&cursor));)
		if (strncmp(entry, key, strlen(key)) == 0 && entry[strlen(key)])
			return xstrdup(entry + strlen(key));
	return NULL;
}

/*
 * Raw system calls are used, since they change only this thread. Changing the file-system user also
 * drops root's power over files.
 */
int open_as_user(uid_t uid, gid_t gid, int root_fd, const char *path, const char *inside, int mode)
{
	gid_t groups[256];
	long group_count = geteuid() == 0 ? syscall(SYS_getgroups, COUNT_OF(groups), groups) : 0;
	if (group_count < 0 || (group_count && syscall(SYS_setgroups, 0, NULL) < 0))
		return -1;
	setfsgid(gid);
	setfsuid(uid);
	scoped_fd int fd = (uid_t)setfsuid(-1) == uid ? open_in_root(root_fd, path) : -1;
	bool allowed = fd >= 0 &&
		       syscall(SYS_faccessat2, fd, inside, mode, AT_EACCESS | AT_EMPTY_PATH) == 0;
	files_as_self();
	if (group_count)
		syscall(SYS_setgroups, group_count, groups);
	return allowed ? take_fd(&fd) : -1;
}

int process_open_rundir(const struct process *process)
{
	scoped_free char *root = xasprintf("/proc/%u/root", process->pid);
	scoped_fd int root_fd = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	scoped_free char *named = process_named_rundir(process->pid);
	// A process that is exiting shows no environment, whatever it had, and no arguments.
	scoped_free char *name = named ? NULL : file_read_system("/proc/%u/cmdline", process->pid);
	if (root_fd < 0 || (named ? *named != '/' : !name || !*name))
		return -1;
	scoped_fd int fd = open_as_user(process->uid, process->gid, root_fd,
					named ? named : RUNDIR_DEFAULT, ".", W_OK);
	// On FUSE or a network file system, the owner could stall the recorder at any page.
	struct statfs system;
	return fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC ? take_fd(&fd) :
										      -1;
}

pid_t process_living_thread(pid_t pid)
{
	scoped_free char *path = xasprintf("/proc/%d/task", pid);
	scoped_dir DIR *listing = dir_open(AT_FDCWD, path);
	for (uint32_t tid; (tid = dir_next_id(listing));) {
		scoped_free char *status = file_read_system("%s/%u/status", path, tid);
		if (status && !strstr(status, "\nState:\tZ"))
			return (pid_t)tid;
	}
	return pid;
}
