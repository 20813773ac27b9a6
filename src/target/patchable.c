#include "target/patchable.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>
#ifdef __x86_64__
#include <asm/prctl.h>
#endif

#include "base/dir_listing.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "binary/elf_file.h"
#include "binary/program_kind.h"
#include "runtime/shm/agent_syscalls.h"
#include "target/preload_env.h"
#include "target/process.h"

unsigned own_seccomp_filters(void)
{
	scoped_free char *status = file_read_system("/proc/self/status");
	unsigned count = status_number(status, "\nSeccomp_filters:", 0);
	return count ? count : status_number(status, "\nSeccomp:", 0) != 0;
}

#ifdef __x86_64__
/* Makes each call with arguments for which it does nothing. */
static void try_calls(const uint16_t *calls, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		// A filter may go by the option of a prctl, so try those that the agent uses.
		if (calls[i] == SYS_prctl) {
			syscall(SYS_prctl, (long)PR_GET_NAME, 0L, 0L, 0L, 0L);
			syscall(SYS_prctl, (long)PR_GET_TSC, 0L, 0L, 0L, 0L);
			syscall(SYS_prctl, (long)PR_CAP_AMBIENT, 0L, 0L, 0L, 0L);
		} else if (calls[i] == SYS_arch_prctl) {
			syscall(SYS_arch_prctl, (long)ARCH_GET_FS, 0L, 0L, 0L, 0L);
		} else {
			syscall(calls[i], -1L, 0L, 0L, 0L, 0L, 0L);
		}
	}
}
#endif

/* A process cannot read its own filters, so this tries them in a child. */
static bool own_filters_allow_agent(UNUSED bool reads_counters)
{
	pid_t child = fork();
	if (!child) {
#ifdef __x86_64__
		try_calls(agent_vital_calls, COUNT_OF(agent_vital_calls));
		try_calls(agent_other_calls, COUNT_OF(agent_other_calls));
		try_calls(agent_counter_calls, reads_counters ? COUNT_OF(agent_counter_calls) : 0);
#endif
		char byte = 0;
		struct iovec part = { &byte, 1 };
		_exit(process_vm_readv(getpid(), &part, 1, &part, 1, 0) != 1 ||
		      process_vm_writev(getpid(), &part, 1, &part, 1, 0) != 1);
	}
	int status;
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static bool is_readable_by_all(const char *path)
{
	scoped_free char *part = xstrdup(path);
	struct stat info;
	for (mode_t needed = S_IROTH; *part; *strrchr(part, '/') = '\0', needed = S_IXOTH)
		if (stat(part, &info) < 0 || !(info.st_mode & needed))
			return false;
	return true;
}

/* What kind of program is at `path`. It is neither if the file is a script or cannot be read. */
struct program_traits {
	bool is_go, is_32_bit, raises_privileges;
};

static struct program_traits read_traits(const char *path)
{
	scoped_fd int fd = -1;
	Elf *elf;
	struct error *err = elf_open(open(path, O_PATH | O_CLOEXEC), path, &fd, &elf);
	struct stat info;
	// A set-uid program need not be readable.
	struct program_traits traits = { .raises_privileges = stat(path, &info) == 0 &&
							      info.st_mode & S_ISUID };
	if (!err) {
		traits = (struct program_traits){ elf_has_go(elf), gelf_getclass(elf) == ELFCLASS32,
						  file_raises_privileges(fd) };
		elf_end(elf);
	}
	error_destroy(err);
	return traits;
}

const char *command_why_unpatchable(const char *program, bool changes_user, bool reads_counters)
{
	scoped_free char *path = program_find(program), *agent = NULL;
	struct program_traits traits = path ? read_traits(path) : (struct program_traits){ 0 };
	if (traits.raises_privileges)
		return "the command is set-uid or has capabilities, so nothing can be preloaded "
		       "into it";
	if (traits.is_go)
		return "the command is a Go program, whose small stacks have no room for a patch's "
		       "calls";
	if (traits.is_32_bit)
		return "the command is a 32-bit program";
	error_destroy(preload_find_agent(&agent));
	if (changes_user && agent && !is_readable_by_all(agent))
		return "the command's user may not read weft's " AGENT_LIBRARY;
	if (own_seccomp_filters() && !own_filters_allow_agent(reads_counters))
		return "the command would inherit a seccomp filter that forbids what a patch needs";
	return NULL;
}

const char *thread_why_unpatchable(pid_t tid)
{
	scoped_free char *status = file_read_system("/proc/%d/status", tid);
	if (status_number(status, "\nSeccomp:", 0))
		return "the process has a seccomp filter, which could kill it for a patch's system "
		       "calls";
	const char *features = status ? strstr(status, "\nx86_Thread_features:") : NULL;
	if (features && memmem(features, strcspn(features + 1, "\n") + 1, "shstk", strlen("shstk")))
		return "the process has a shadow stack, so no call can be made in it from outside";
	return NULL;
}

enum tracer thread_tracer(pid_t tid)
{
	scoped_free char *status = file_read_system("/proc/%d/status", tid);
	unsigned tracer = status_number(status, "\nTracerPid:", 0);
	scoped_free char *name = tracer ? file_read_system("/proc/%u/comm", tracer) : NULL;
	if (!name)
		return TRACER_NONE;
	return text_has_prefix(name, PATCHER_THREAD_NAME) ? TRACER_WEFT : TRACER_DEBUGGER;
}

const char *program_why_unpatchable(pid_t tid)
{
	scoped_free char *path = xasprintf("/proc/%d/exe", tid);
	struct program_traits traits = read_traits(path);
	if (traits.is_go)
		return "the process is a Go program, whose small stacks have no room for a patch's "
		       "calls";
	if (traits.is_32_bit)
		return "the process is a 32-bit program";
	if (traits.raises_privileges)
		return "the process's program is set-uid or has capabilities";
	return NULL;
}

const char *process_why_unpatchable(pid_t pid)
{
	pid_t tid = process_living_thread(pid);
	const char *reason = program_why_unpatchable(tid);
	if (reason)
		return reason;
	if (thread_tracer(tid) == TRACER_DEBUGGER)
		return "the process is under a debugger or strace";
	scoped_free char *threads = xasprintf("/proc/%d/task", pid);
	scoped_dir DIR *listing = dir_open(AT_FDCWD, threads);
	while (!reason && (tid = (pid_t)dir_next_id(listing)))
		reason = thread_why_unpatchable(tid);
	return reason;
}
