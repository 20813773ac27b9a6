/* Registers RCU readers and waits for grace periods, under the names that LTTng-UST exports. */
#include "compat/rcu.h"

#include <linux/membarrier.h>
#include <pthread.h>

#include "runtime/libweft/arena.h"
#include "runtime/shm/raw_syscalls.h"

/* For a pthread key beyond the first KEYS_WITHOUT_MALLOC, glibc allocates memory. */
enum { KEYS_WITHOUT_MALLOC = 32, WAITS_MAX = 3000, WAIT_NS = 1000000 };

__thread struct ust_reader *lttng_ust_urcu_reader;
struct ust_grace_period lttng_ust_urcu_gp = { 1 };
int lttng_ust_urcu_has_sys_membarrier;

static struct ust_reader *_Atomic readers;
/*
 * The threads for which there was no memory share this reader. Its word is meaningless, so once it
 * is in use no wait can succeed.
 */
static struct ust_reader fallback_reader;
static _Atomic bool has_fallback_reader;
static pthread_key_t key = KEYS_WITHOUT_MALLOC;

static void release(struct ust_reader *reader)
{
	atomic_store(&reader->word, 0);
	atomic_store(&reader->is_taken, false);
}

static void release_own(void *reader)
{
	lttng_ust_urcu_reader = NULL;
	release(reader);
}

static struct ust_reader *reader_take(void)
{
	struct ust_reader *first = atomic_load(&readers);
	for (struct ust_reader *reader = first; reader; reader = reader->next)
		if (!atomic_load(&reader->is_taken) && !atomic_exchange(&reader->is_taken, true))
			return reader;
	char *memory = arena_allocate(sizeof(*first) + _Alignof(struct ust_reader));
	if (!memory)
		return NULL;
	struct ust_reader *reader =
		(void *)(memory + -(uintptr_t)memory % _Alignof(struct ust_reader));
	reader->is_taken = true;
	do
		reader->next = first;
	while (!atomic_compare_exchange_weak(&readers, &first, reader));
	return reader;
}

void lttng_ust_urcu_register(void)
{
	int saved = errno;
	struct ust_reader *reader = lttng_ust_urcu_reader ? NULL : reader_take();
	if (reader && key < KEYS_WITHOUT_MALLOC)
		pthread_setspecific(key, reader);
	if (!reader && !lttng_ust_urcu_reader)
		has_fallback_reader = (reader = &fallback_reader);
	lttng_ust_urcu_reader = reader ? reader : lttng_ust_urcu_reader;
	errno = saved;
}

static void pause_briefly(void)
{
	// Not nanosleep(), at which a thread can be cancelled.
	sys_futex_wait(&(uint32_t){ 0 }, 0, WAIT_NS);
}

static void fence_all(void)
{
	atomic_thread_fence(memory_order_seq_cst);
	// If a sandbox has since forbidden membarrier, a pause is long enough for stores to be
	// seen.
	if (lttng_ust_urcu_has_sys_membarrier &&
	    syscall(SYS_membarrier, MEMBARRIER_CMD_PRIVATE_EXPEDITED, 0, 0) < 0)
		pause_briefly();
}

static bool is_behind(const struct ust_reader *reader, uint64_t period)
{
	uint64_t word = atomic_load(&reader->word);
	return reader != lttng_ust_urcu_reader && word & READER_DEPTH &&
	       (word | READER_DEPTH) < period;
}

bool weft_readers_await(void)
{
	int saved = errno, waits = 0;
	fence_all();
	uint64_t period =
		atomic_fetch_add(&lttng_ust_urcu_gp.word, READER_DEPTH + 1) + READER_DEPTH + 1;
	for (const struct ust_reader *reader = atomic_load(&readers); reader; reader = reader->next)
		for (; is_behind(reader, period) && waits < WAITS_MAX; waits++)
			pause_briefly();
	fence_all();
	errno = saved;
	return waits < WAITS_MAX && !has_fallback_reader;
}

static void forget_other_threads(void)
{
	for (struct ust_reader *reader = atomic_load(&readers); reader; reader = reader->next)
		if (reader != lttng_ust_urcu_reader)
			release(reader);
}

__attribute__((constructor)) static void readers_load(void)
{
	int saved = errno;
	lttng_ust_urcu_has_sys_membarrier =
		syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, 0, 0) == 0;
	pthread_key_create(&key, release_own);
	pthread_atfork(NULL, NULL, forget_other_threads);
	errno = saved;
}

/* The RCU operations as functions, for programs that do not have them compiled in. */
exported void lttng_ust_urcu_read_lock(void), lttng_ust_urcu_read_unlock(void);
exported void lttng_ust_urcu_register_thread(void), lttng_ust_urcu_synchronize_rcu(void);
exported int lttng_ust_urcu_read_ongoing(void);
exported void *lttng_ust_rcu_dereference_sym(void *pointer);
exported void *lttng_ust_rcu_set_pointer_sym(void *_Atomic *place, void *pointer);
exported void *lttng_ust_rcu_xchg_pointer_sym(void *_Atomic *place, void *pointer);
exported void *lttng_ust_rcu_cmpxchg_pointer_sym(void *_Atomic *place, void *old, void *pointer);

void lttng_ust_urcu_read_lock(void)
{
	reader_enter();
}

void lttng_ust_urcu_read_unlock(void)
{
	reader_leave();
}

int lttng_ust_urcu_read_ongoing(void)
{
	return lttng_ust_urcu_reader && lttng_ust_urcu_reader->word & READER_DEPTH;
}

void lttng_ust_urcu_register_thread(void)
{
	lttng_ust_urcu_register();
}

void lttng_ust_urcu_synchronize_rcu(void)
{
	weft_readers_await();
}

void *lttng_ust_rcu_dereference_sym(void *pointer)
{
	return pointer;
}

void *lttng_ust_rcu_set_pointer_sym(void *_Atomic *place, void *pointer)
{
	atomic_store(place, pointer);
	return pointer;
}

void *lttng_ust_rcu_xchg_pointer_sym(void *_Atomic *place, void *pointer)
{
	return atomic_exchange(place, pointer);
}

/* Returns the pointer that was there. */
void *lttng_ust_rcu_cmpxchg_pointer_sym(void *_Atomic *place, void *old, void *pointer)
{
	atomic_compare_exchange_strong(place, &old, pointer);
	return old;
}
