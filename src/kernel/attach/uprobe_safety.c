#include "kernel/attach/uprobe_safety.h"

#ifdef __x86_64__

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "binary/file_lookup.h"
#include "binary/mapped_files.h"
#include "kernel/attach/links.h"

/* The system's headers may be too old to have these constants. */
enum { SYSCALL_URETPROBE = 335, ENABLE_SHADOW_STACK = 0x5001, FEATURE_SHADOW_STACK = 1 };

/* A child gives its answer as its exit status. */
enum answer { ANSWER_YES, ANSWER_NO, ANSWER_UNKNOWN };

/*
 * Runs `question` in a child process, and returns its answer. The function must not allocate, since
 * another thread may hold malloc's lock at the clone.
 */
static enum answer try_in_child(enum answer (*question)(const void *argument), const void *argument)
{
	// The child sends no SIGCHLD, so code that waits for other children never sees it.
	pid_t child = (pid_t)syscall(SYS_clone, 0, NULL, NULL, NULL, 0);
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(question(argument));
	}
	int status = -1;
	while (child > 0 && waitpid(child, &status, __WCLONE) < 0 && errno == EINTR)
		continue;
	return WIFEXITED(status) ? (enum answer)WEXITSTATUS(status) : ANSWER_UNKNOWN;
}

static void answer_yes(int signal_number UNUSED)
{
	_exit(ANSWER_YES);
}

/* The kernel sends SIGILL to a process that makes this call from outside the trampoline. */
static enum answer uretprobe_call_arrives(const void *unused UNUSED)
{
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGILL, answer_yes);
	syscall(SYSCALL_URETPROBE);
	return errno == ENOSYS ? ANSWER_NO : ANSWER_UNKNOWN;
}

static enum answer uretprobe_call_passes_seccomp(const void *unused UNUSED)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER,
		  &(struct sock_fprog){ COUNT_OF(code), code }) < 0 &&
	    prctl(PR_GET_SECCOMP) >= 0)
		return ANSWER_UNKNOWN;
	return uretprobe_call_arrives(NULL);
}

/* A filter on weft itself, as in a container, can answer ENOSYS for a call that the kernel has. */
static bool filter_may_hide_uretprobe_call(void)
{
	if (prctl(PR_GET_SECCOMP) <= 0)
		return false;
	scoped(symbol_table_destroy) struct symbol_table kallsyms;
	struct error *err = kallsyms_read(&kallsyms);
	bool may_exist = err || symbol_table_find(&kallsyms, "__x64_sys_uretprobe");
	error_destroy(err);
	return may_exist;
}

/*
 * Turns on a shadow stack, makes one call, and exits with ANSWER_YES, or with ANSWER_NO if there
 * are no shadow stacks. It is in assembly because no earlier function could return afterwards.
 */
enum answer call_on_shadow_stack(const void *unused);
extern const char shadow_stack_call_site[];
_Static_assert(SYS_arch_prctl == 158 && SYS_exit_group == 231 && ENABLE_SHADOW_STACK == 0x5001 &&
		       FEATURE_SHADOW_STACK == 1 && ANSWER_YES == 0 && ANSWER_NO == 1,
	       "the assembly has these numbers");
__asm__(".pushsection .text\n"
	".globl call_on_shadow_stack, shadow_stack_call_site\n"
	"call_on_shadow_stack:\n"
	"	endbr64\n"
	"	mov $158, %eax\n"
	"	mov $0x5001, %edi\n"
	"	mov $1, %esi\n"
	"	syscall\n"
	"	test %eax, %eax\n"
	"	jnz 1f\n"
	"	xor %edi, %edi\n"
	"shadow_stack_call_site:\n"
	"	call 2f\n"
	"	jmp 3f\n"
	"2:	ret\n"
	"1:	mov $1, %edi\n"
	"3:	mov $231, %eax\n"
	"	syscall\n"
	".popsection\n");

static bool has_shadow_stacks(void)
{
	return try_in_child(call_on_shadow_stack, NULL) != ANSWER_NO;
}

static bool try_uretprobes(void)
{
	// Linux taught uretprobes about shadow stacks in the series that added the system call.
	if (try_in_child(uretprobe_call_passes_seccomp, NULL) == ANSWER_YES)
		return true;
	return try_in_child(uretprobe_call_arrives, NULL) == ANSWER_NO &&
	       !filter_may_hide_uretprobe_call() && !has_shadow_stacks();
}

bool uretprobes_are_safe(void)
{
	static int is_safe = -1;
	if (is_safe < 0)
		is_safe = try_uretprobes();
	return is_safe;
}

struct own_probe {
	int type;
	uint64_t offset;
};

static enum answer survives_probed_call(const void *argument)
{
	const struct own_probe *probe = argument;
	return probe_own_code(probe->type, probe->offset) < 0 ? ANSWER_UNKNOWN :
								call_on_shadow_stack(NULL);
}

static bool try_probed_call(void)
{
	scoped(mapped_files_destroy) struct mapped_files files;
	error_destroy(mapped_files_read(getpid(), &files));
	uint64_t address = (uintptr_t)shadow_stack_call_site;
	for (const struct mapped_file *file = files.items; file < files.items + files.count; file++)
		if (address >= file->start && address < file->end)
			return try_in_child(survives_probed_call,
					    &(struct own_probe){ probe_perf_type(true),
								 address - file->start +
									 file->offset }) ==
			       ANSWER_YES;
	return false;
}

bool uprobes_on_calls_are_safe(void)
{
	static int is_safe = -1;
	if (is_safe < 0)
		is_safe = !has_shadow_stacks() || try_probed_call();
	return is_safe;
}

#else

/* arm64's trampoline is a breakpoint, which seccomp does not see. */
bool uretprobes_are_safe(void)
{
	return true;
}

bool uprobes_on_calls_are_safe(void)
{
	return true;
}

#endif
