/* The threads that may be inside a probe. Programs built with _LGPL_SOURCE have this side inlined.
 */
#pragma once

#include <stdatomic.h>

#include "compat/ust_abi.h"

/* The low half of a word is how deep a thread is, and the high half the period in which it came. */
#define READER_DEPTH UINT64_C(0xffffffff)

struct ust_reader {
	_Alignas(128) _Atomic uint64_t word;
	_Atomic bool is_taken;
	struct ust_reader *next;
};

struct ust_grace_period {
	_Alignas(128) _Atomic uint64_t word; /* at a depth of 1 */
};

extern exported __thread struct ust_reader *lttng_ust_urcu_reader
	__attribute__((tls_model("initial-exec")));
extern exported struct ust_grace_period lttng_ust_urcu_gp;
extern exported int lttng_ust_urcu_has_sys_membarrier;

/* Safe in signal handlers. */
exported void lttng_ust_urcu_register(void);
/* Waits for the other threads that are inside. False if one is still there after some seconds. */
exported bool weft_readers_await(void);

static inline void reader_fence(void)
{
	// Pairs with the membarrier in weft_readers_await().
	if (__builtin_expect(lttng_ust_urcu_has_sys_membarrier, 1))
		atomic_signal_fence(memory_order_seq_cst);
	else
		atomic_thread_fence(memory_order_seq_cst);
}

static inline void reader_enter(void)
{
	if (__builtin_expect(!lttng_ust_urcu_reader, 0))
		lttng_ust_urcu_register();
	struct ust_reader *reader = lttng_ust_urcu_reader;
	uint64_t word = atomic_load_explicit(&reader->word, memory_order_relaxed);
	atomic_store_explicit(&reader->word,
			      word & READER_DEPTH ? word + 1 :
						    atomic_load_explicit(&lttng_ust_urcu_gp.word,
									 memory_order_relaxed),
			      memory_order_relaxed);
	reader_fence();
}

static inline void reader_leave(void)
{
	struct ust_reader *reader = lttng_ust_urcu_reader;
	reader_fence();
	atomic_store_explicit(&reader->word,
			      atomic_load_explicit(&reader->word, memory_order_relaxed) - 1,
			      memory_order_relaxed);
}
