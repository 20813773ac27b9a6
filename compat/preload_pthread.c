/* --preload pthread: wraps mutexes, with the events of LTTng's liblttng-ust-pthread-wrapper. */
#include <pthread.h>

#include "compat/preload.h"

WEFT_EVENT(lttng_ust_pthread, pthread_mutex_lock_req, WEFT_HEX64(mutex));
WEFT_EVENT(lttng_ust_pthread, pthread_mutex_lock_acq, WEFT_HEX64(mutex), WEFT_I32(status));
WEFT_EVENT(lttng_ust_pthread, pthread_mutex_trylock, WEFT_HEX64(mutex), WEFT_I32(status));
WEFT_EVENT(lttng_ust_pthread, pthread_mutex_unlock, WEFT_HEX64(mutex), WEFT_I32(status));

static __typeof__(pthread_mutex_lock) *next_pthread_mutex_lock;
static __typeof__(pthread_mutex_trylock) *next_pthread_mutex_trylock;
static __typeof__(pthread_mutex_unlock) *next_pthread_mutex_unlock;

__attribute__((constructor)) static void find_all(void)
{
	find_next(pthread_mutex_lock);
	find_next(pthread_mutex_trylock);
	find_next(pthread_mutex_unlock);
}

exported int pthread_mutex_lock(pthread_mutex_t *mutex)
{
	compat_trace(lttng_ust_pthread, pthread_mutex_lock_req, as_word(mutex));
	int status = next(pthread_mutex_lock)(mutex);
	compat_trace(lttng_ust_pthread, pthread_mutex_lock_acq, as_word(mutex), status);
	return status;
}

exported int pthread_mutex_trylock(pthread_mutex_t *mutex)
{
	int status = next(pthread_mutex_trylock)(mutex);
	compat_trace(lttng_ust_pthread, pthread_mutex_trylock, as_word(mutex), status);
	return status;
}

exported int pthread_mutex_unlock(pthread_mutex_t *mutex)
{
	int status = next(pthread_mutex_unlock)(mutex);
	compat_trace(lttng_ust_pthread, pthread_mutex_unlock, as_word(mutex), status);
	return status;
}
