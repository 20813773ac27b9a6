#include "runtime/libweft/scratch.h"

#include "runtime/shm/raw_syscalls.h"

static struct {
	_Alignas(64) char *_Atomic scratch;
} pool[SCRATCH_PLACES];

static char *_Atomic *place(unsigned number)
{
	return &pool[(scratch_own_place() + number) % SCRATCH_PLACES].scratch;
}

/* A thread sanitizer sees libc write to the scratch, but not how it changes hands. */
extern void __tsan_acquire(void *address) __attribute__((weak));
extern void __tsan_release(void *address) __attribute__((weak));

char *scratch_take(void)
{
	for (unsigned i = 0; i < SCRATCH_PLACES; i++) {
		char *scratch = load_relaxed(place(i)) ? atomic_exchange(place(i), NULL) : NULL;
		if (scratch && __tsan_acquire)
			__tsan_acquire(scratch);
		if (scratch)
			return scratch;
	}
	int saved = errno;
	char *scratch = sys_map(-1, SCRATCH_SIZE, PROT_READ | PROT_WRITE);
	errno = saved;
	return scratch;
}

void scratch_return(char *scratch)
{
	if (__tsan_release)
		__tsan_release(scratch);
	for (unsigned i = 0; i < SCRATCH_PLACES; i++) {
		char *none = NULL;
		if (atomic_compare_exchange_strong(place(i), &none, scratch))
			return;
	}
	sys_unmap(scratch, SCRATCH_SIZE);
}
