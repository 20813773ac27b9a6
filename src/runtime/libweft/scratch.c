#include "runtime/libweft/scratch.h"

#include "runtime/shm/raw_syscalls.h"

static struct {
	_Alignas(64) char *_Atomic scratch;
} pool[SCRATCH_POOL_SLOTS];

static char *_Atomic *pool_slot(unsigned number)
{
	return &pool[(scratch_home_slot() + number) % SCRATCH_POOL_SLOTS].scratch;
}

#ifdef WEFT_AGENT
/* The agent may call nothing outside itself, and a sanitizer sees none of its writes. */
static void (*const __tsan_acquire)(void *address), (*const __tsan_release)(void *address);
#else
/* A thread sanitizer sees libc write to a scratch buffer, but not how the buffer changes hands. */
extern void __tsan_acquire(void *address) __attribute__((weak));
extern void __tsan_release(void *address) __attribute__((weak));
#endif

char *scratch_take(void)
{
	for (unsigned i = 0; i < SCRATCH_POOL_SLOTS; i++) {
		char *scratch = load_relaxed(pool_slot(i)) ? atomic_exchange(pool_slot(i), NULL) :
							     NULL;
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
	for (unsigned i = 0; i < SCRATCH_POOL_SLOTS; i++) {
		char *none = NULL;
		if (atomic_compare_exchange_strong(pool_slot(i), &none, scratch))
			return;
	}
	sys_unmap(scratch, SCRATCH_SIZE);
}
