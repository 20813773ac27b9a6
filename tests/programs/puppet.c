/* Does what each line of its input says, and answers each with a line. */
#include <errno.h>
#include <grp.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"
#include "pin.h"

WEFT_EVENT(test, tick, WEFT_U64(n));
WEFT_EVENT(test, tock, WEFT_U64(n));
WEFT_SPAN(test, work);

static uint64_t ticks;
static struct weft_span span;

static void tick(long count)
{
	for (uint64_t end = ticks + count; ticks < end; ticks++) {
		errno = EDOM;
		weft_trace(test, tick, ticks);
		check(errno == EDOM);
	}
}

/* The numbers go on only while a rule selects the event, so the last says how many are due. */
static long emit(long count)
{
	while (count--)
		weft_trace(test, tick, ticks++);
	return (long)ticks;
}

/* Has one system call, or with -1 all but those of the dialogue, meet a seccomp action. */
static void forbid(long call, unsigned action)
{
	static const unsigned spared[] = { SYS_read, SYS_write, SYS_getpid, SYS_exit_group };
	struct sock_filter code[16] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0) }, *at = code + 1;
	for (int i = 0; i < (call < 0 ? 4 : 1); i++) {
		*at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, call < 0 ? spared[i] : call,
						     0, 1);
		*at++ = (struct sock_filter)BPF_STMT(BPF_RET,
						     call < 0 ? SECCOMP_RET_ALLOW : action);
	}
	*at++ = (struct sock_filter)BPF_STMT(BPF_RET, call < 0 ? action : SECCOMP_RET_ALLOW);
	check(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
	check(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ at - code, code }) ==
	      0);
}

/* The child takes over the dialogue. The parent waits for it, or ends at once. */
static void hand_over(int parent_waits)
{
	pid_t child = fork();
	check(child >= 0);
	if (child && parent_waits)
		waitpid(child, NULL, 0);
	if (child)
		_exit(0);
}

static void limit(int resource, long value)
{
	struct rlimit now;
	check(getrlimit(resource, &now) == 0);
	now.rlim_cur = value;
	check(setrlimit(resource, &now) == 0);
}

static long obey(const char *verb, const char *word, char **argv)
{
	if (is(verb, "tick"))
		tick(number(word));
	else if (is(verb, "emit"))
		return emit(number(word));
	else if (is(verb, "tock"))
		weft_trace(test, tock, number(word));
	else if (is(verb, "enabled"))
		return weft_enabled(test, tick);
	else if (is(verb, "enter"))
		span = weft_enter(test, work);
	else if (is(verb, "leave"))
		weft_exit(&span);
	else if (is(verb, "fork") || is(verb, "orphan"))
		hand_over(is(verb, "fork"));
	else if (is(verb, "exec"))
		execv(argv[0], (char *[]){ argv[0], "greet", NULL });
	else if (is(verb, "become"))
		check(!setgroups(0, NULL) && !setgid(number(word)) && !setuid(number(word)));
	else if (is(verb, "pin"))
		pin(number(word));
	else if (is(verb, "files"))
		limit(RLIMIT_NOFILE, number(word));
	else if (is(verb, "filesize"))
		limit(RLIMIT_FSIZE, number(word));
	else if (is(verb, "space"))
		limit(RLIMIT_AS, number(word));
	else if (is(verb, "lockable"))
		limit(RLIMIT_MEMLOCK, number(word));
	else if (is(verb, "mlock"))
		return mlockall(MCL_CURRENT | MCL_FUTURE) ? errno : 0;
	else if (is(verb, "deny"))
		forbid(number(word), SECCOMP_RET_ERRNO | EPERM);
	else if (is(verb, "sandbox"))
		forbid(-1, SECCOMP_RET_KILL_PROCESS);
	else if (is(verb, "chroot"))
		check(chroot(word) == 0);
	else if (is(verb, "unshare"))
		check(unshare(CLONE_NEWPID) == 0);
	else if (is(verb, "name"))
		prctl(PR_SET_NAME, word);
	else
		check(is(verb, "pid"));
	return getpid();
}

int main(int argc, char **argv)
{
	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IOLBF, 0);
	if (argc > 1)
		printf("%d\n", getpid());
	for (char line[80]; fgets(line, sizeof(line), stdin);) {
		line[strcspn(line, "\n")] = '\0';
		char *rest = line;
		const char *verb = strsep(&rest, " ");
		printf("%ld\n", obey(verb, rest ? rest : "", argv));
	}
	return 0;
}
