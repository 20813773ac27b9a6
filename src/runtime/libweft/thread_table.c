#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "runtime/libweft/thread.h"

#if defined(WEFT_AGENT) && defined(__x86_64__)

#include "runtime/shm/bare_syscall.h"

enum { BUCKET_BITS = 10, ROWS_IN_BLOCK = 128, ARCH_GET_FS = 0x1003, HAS_FSGSBASE = 2 };

struct row_block {
	_Atomic size_t used;
	_Alignas(64) struct thread_row rows[ROWS_IN_BLOCK];
};

/* Rows are never freed. C libraries reuse the stacks of ended threads, and with them the rows. */
static struct thread_row *_Atomic buckets[1 << BUCKET_BITS];
static struct row_block first_block;
static struct row_block *_Atomic current_block = &first_block;
static struct thread_row missing_row = { .is_missing = true };
static _Atomic bool has_thread_pointers;

/* Reading %fs:0 faults until the C library has set up the first thread. */
static __attribute__((noinline)) char *read_pointer_carefully(void)
{
	char *pointer = NULL;
	if (getauxval(AT_HWCAP2) & HAS_FSGSBASE)
		__asm__ volatile("rdfsbase %0" : "=r"(pointer));
	else
		bare_syscall(SYS_arch_prctl, ARCH_GET_FS, (long)&pointer, 0, 0, 0, 0);
	if (pointer)
		store_relaxed(&has_thread_pointers, true);
	return pointer;
}

/* This cannot use the arena, whose system calls set the errno in the thread's row. */
static struct thread_row *allocate_row(void)
{
	for (struct row_block *block = atomic_load(&current_block);;) {
		size_t index = add_relaxed(&block->used, 1);
		if (index < ROWS_IN_BLOCK)
			return &block->rows[index];
		long fresh = bare_syscall(SYS_mmap, 0, sizeof(*block), PROT_READ | PROT_WRITE,
					  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		if (fresh < 0)
			return NULL;
		if (atomic_compare_exchange_strong(&current_block, &block,
						   (struct row_block *)fresh))
			block = (struct row_block *)fresh;
		else
			bare_syscall(SYS_munmap, fresh, sizeof(*block), 0, 0, 0, 0);
	}
}

static __attribute__((noinline)) struct thread_row *add_row(struct thread_row *_Atomic *bucket,
							    char *pointer)
{
	struct thread_row *fresh = allocate_row();
	if (!fresh)
		return &missing_row;
	fresh->pointer = pointer;
	fresh->cache.epoch = fresh->cache.current_epoch = UINT64_MAX;
	for (struct thread_row *first = atomic_load(bucket);;) {
		// A signal handler may have added the row meanwhile.
		for (struct thread_row *row = first; row; row = row->next)
			if (row->pointer == pointer)
				return row;
		fresh->next = first;
		if (atomic_compare_exchange_strong(bucket, &first, fresh))
			return fresh;
	}
}

struct thread_row *this_thread_row(void)
{
	char *pointer;
	if (likely(load_relaxed(&has_thread_pointers)))
		__asm__ volatile("mov %%fs:0, %0" : "=r"(pointer));
	else
		pointer = read_pointer_carefully();
	struct thread_row *_Atomic *bucket =
		&buckets[(uintptr_t)pointer * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
	for (struct thread_row *row = load_acquire(bucket); likely(row); row = row->next)
		if (likely(row->pointer == pointer))
			return row;
	return add_row(bucket, pointer);
}

#endif
