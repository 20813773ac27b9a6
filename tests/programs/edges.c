/* Programs that are unusual in some way, and must be none the worse for being traced. */
#include <fenv.h>
#include <linux/sched.h>
#include <math.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "common.h"

WEFT_EVENT(test, reading, WEFT_F64(wide), WEFT_F32(narrow), WEFT_U64(n));
WEFT_SPAN(test, job, WEFT_STRING(path));

static void trap_floats(void)
{
	static const double wide[] = { 1e308, 1e308, INFINITY, -INFINITY, NAN };
	check(fesetround(FE_UPWARD) == 0 && feclearexcept(FE_ALL_EXCEPT) == 0);
	feenableexcept(FE_ALL_EXCEPT);
	for (int i = 0; i < 5; i++)
		weft_trace(test, reading, wide[i], 0.5F, UINT64_MAX);
	check(!fetestexcept(FE_ALL_EXCEPT) && fegetround() == FE_UPWARD);
}

/* A grandchild has the id of its dead grandparent. It needs a PID namespace of its own. */
static void reuse_pid(void)
{
	int ends[2], status = 1;
	check(pipe(ends) == 0);
	if (fork()) {
		check(wait(NULL) > 0 && write(ends[1], "", 1) == 1 && wait(&status) > 0 && !status);
		return;
	}
	pid_t first = getpid();
	weft_trace(test, reading, 0, 0, 1);
	if (fork())
		_exit(0);
	check(read(ends[0], &(char){ 0 }, 1) == 1);
	struct clone_args args = { .exit_signal = SIGCHLD,
				   .set_tid = (uintptr_t)&first,
				   .set_tid_size = 1 };
	long child = syscall(SYS_clone3, &args, sizeof(args));
	if (!child)
		weft_trace(test, reading, 0, 0, 2);
	_exit(child && (wait(&status) < 0 || status));
}

static void begin_jobs(long count, int ends)
{
	char path[201] = "";
	memset(path, 'x', ends ? 200 : 20);
	for (long i = 0; i < count; i++) {
		path[199] = (char)('a' + i % 26);
		struct weft_span span = weft_enter(test, job, path);
		if (ends)
			weft_exit(&span);
	}
}

int main(int argc, char **argv)
{
	check(argc > 1);
	if (is(argv[1], "floats"))
		trap_floats();
	else if (is(argv[1], "pid"))
		reuse_pid();
	else
		begin_jobs(number(argv[2]), is(argv[1], "jobs"));
	return 0;
}
