/* Preloaded, it makes every thread but the first late for each wait on a futex. */
#include <dlfcn.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

long syscall(long sysno, ...)
{
	long words[6];
	va_list args;
	va_start(args, sysno);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(args, long);
	va_end(args);
	if (sysno == SYS_futex && (int)words[1] == FUTEX_WAIT && gettid() != getpid())
		usleep(30000);
	static long (*real)(long, ...);
	if (!real)
		real = dlsym(RTLD_NEXT, "syscall");
	return real(sysno, words[0], words[1], words[2], words[3], words[4], words[5]);
}
