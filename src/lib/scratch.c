#include "lib/scratch.h"

#include "shm/sys.h"

enum { SCRATCH_POOL = 64 };

static char *_Atomic pool[SCRATCH_POOL];

/* A thread sanitizer sees libc write to the scratch, but not how it changes hands. */
extern void __tsan_acquire(void *address) __attribute__((weak));
extern void __tsan_release(void *address) __attribute__((weak));

char *scratch_take(void)
{
	for (int i = 0; i < SCRATCH_POOL; i++) {
		char *scratch = load_relaxed(&pool[i]) ? atomic_exchange(&pool[i], NULL) : NULL;
		if (scratch && __tsan_acquire)
			__tsan_acquire(scratch);
		if (scratch)
			return scratch;
	}
	return sys_map(-1, SCRATCH_SIZE, PROT_READ | PROT_WRITE);
}

void scratch_return(char *scratch)
{
	if (__tsan_release)
		__tsan_release(scratch);
	for (int i = 0; i < SCRATCH_POOL; i++) {
		char *none = NULL;
		if (atomic_compare_exchange_strong(&pool[i], &none, scratch))
			return;
	}
	sys_unmap(scratch, SCRATCH_SIZE);
}
