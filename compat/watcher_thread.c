/* Starts the watcher thread, and handles fork(). The thread's loop is in watcher_loop.c. */
#include "compat/watcher_thread.h"

#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>

#include "compat/tracepoints.h"
#include "runtime/shm/raw_syscalls.h"

enum { STACK_SIZE = 512 << 10, BEGIN_WAIT_NS = 1000000000 };

static _Atomic bool has_thread;
static _Atomic uint32_t has_begun;
/* Set in the fork handler, where binding would slow each fork(), though most lead to an exec. */
static bool is_forking;

bool watcher_flag_is_needed(struct weft_event_ *event)
{
	return is_forking || compat_is_selected(event) ||
	       (!has_thread && weft_compat_is_traceable());
}

static bool update_flags(void)
{
	weft_sites_lock();
	bool any = providers_update_flags();
	any |= tracef_update_flags();
	weft_sites_unlock();
	return any;
}

static void *watch(void *unused)
{
	(void)unused;
	prctl(PR_SET_NAME, "weft-lttng");
	weft_compat_follow(update_flags, &has_begun);
}

static bool create_thread(size_t stack_size)
{
	pthread_attr_t attributes;
	pthread_t thread;
	sigset_t all;
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	if (stack_size)
		pthread_attr_setstacksize(&attributes, stack_size);
	sigset_t mask;
	pthread_sigmask(SIG_SETMASK, &all, &mask);
	bool is_created = pthread_create(&thread, &attributes, watch, NULL) == 0;
	pthread_sigmask(SIG_SETMASK, &mask, NULL);
	pthread_attr_destroy(&attributes);
	return is_created;
}

void watcher_start(void)
{
	if (!weft_compat_is_traceable() || atomic_exchange(&has_thread, true))
		return;
	int saved = errno;
	// If it were left to the thread, the program's end could cut the state dump short.
	weft_compat_survey();
	has_begun = 0;
	// A program's thread-local variables may not fit a small stack.
	has_thread = create_thread(STACK_SIZE) || create_thread(0);
	while (has_thread && sys_futex_wait(&has_begun, 0, BEGIN_WAIT_NS) == -EINTR)
		continue;
	update_flags();
	errno = saved;
}

/*
 * The fork handler, which sets all flags in the child. It starts no thread: that could hang in an
 * allocator that another thread had locked, and would keep the child from entering a namespace.
 */
static void follow_fork(void)
{
	has_thread = false;
	is_forking = true;
	update_flags();
	is_forking = false;
}

__attribute__((constructor)) static void watcher_load(void)
{
	if (!weft_compat_is_traceable())
		return;
	pthread_atfork(NULL, NULL, follow_fork);
	weft_sites_lock();
	weft_sites_on_module(weft_compat_survey);
	weft_sites_unlock();
	watcher_start();
}
