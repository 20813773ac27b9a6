/*
 * The RCU (read-copy-update) of liblttng-ust-common. A thread is a reader while it is inside a
 * tracepoint's probes, so that a provider can wait for all readers before it is unloaded. Programs
 * built with _LGPL_SOURCE have the readers' side compiled in, so neither the layout nor the meaning
 * of the words below can change.
 */
#pragma once

#include <stdatomic.h>

#include "compat/ust_abi.h"

/*
 * The mask for the low 32 bits of a reader's word, which count its nested read-side sections. The
 * high 32 bits are the grace period in which it entered the outermost one.
 */
#define READER_DEPTH UINT64_C(0xffffffff)

/* One thread's state as a reader. When the thread ends, another thread may take it over. */
struct ust_reader {
	_Alignas(128) _Atomic uint64_t word;
	_Atomic bool is_taken;
	struct ust_reader *next;
};

struct ust_grace_period {
	/* The current grace period, as a reader's word with a depth of 1. */
	_Alignas(128) _Atomic uint64_t word;
};

extern exported __thread struct ust_reader *lttng_ust_urcu_reader
	__attribute__((tls_model("initial-exec")));
extern exported struct ust_grace_period lttng_ust_urcu_gp;
extern exported int lttng_ust_urcu_has_sys_membarrier;

/* Gives the calling thread a struct ust_reader, if it has none. It is safe in signal handlers. */
exported void lttng_ust_urcu_register(void);
/*
 * Waits until every other thread has left the read-side section that it was in. Returns false if
 * that is not certain after about three seconds, and the caller must then free nothing.
 */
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
