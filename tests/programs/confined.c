/*
 * Runs a command under a seccomp filter that refuses x86-64's uretprobe system call. Without a
 * command, it says whether the kernel lets the filter see that call.
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { SYSCALL_URETPROBE = 335 };

static void leave(int number)
{
	_exit(number != SIGILL);
}

int main(int argc, char **argv)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYSCALL_URETPROBE, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = { sizeof(code) / sizeof(*code), code };
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) < 0)
		return 1;
	if (argc > 1)
		return execv(argv[1], argv + 1);
	// The kernel answers a call that passes the filter with SIGILL.
	signal(SIGILL, leave);
	if (syscall(SYSCALL_URETPROBE) < 0 && errno == EPERM)
		puts("filtered");
	return 0;
}
