/*
 * What each thread caches in order to write events without system calls: its writer id, its name
 * and how to read the clock.
 *
 * The cache is valid while the thread's epoch equals the process's. An epoch is a number that
 * changes whenever all threads must refresh their caches: after a fork, and when the process joins
 * a recorder. The process's epoch lives in a page that the kernel zeroes in the child of any kind
 * of fork. thread_enter.h has the function that refreshes the cache.
 */
#pragma once

#include "runtime/event/context.h"
#include "runtime/libweft/own_namespaces.h"
#include "runtime/libweft/vdso.h"
#include "runtime/shm/control_page.h"
#include "runtime/shm/cycle_counter.h"
#include "runtime/shm/hints.h"

#define hidden __attribute__((visibility("hidden")))

/* The registers of the code that called libweft, as they will be when that call returns. */
struct caller {
	const void *ip;
	const void *sp;
	const void *fp;
	/*
	 * If the calling code is only a go-between, such as an LTTng probe, this is the address
	 * from which the go-between was called. Otherwise it is NULL.
	 */
	const void *site;
};

/* The agent's callers are patched instructions, whose `ip` is no return address. */
#ifdef WEFT_AGENT
enum { CALLER_STACK_FLAGS = STACK_AT_INSTRUCTION };
#else
enum { CALLER_STACK_FLAGS = 0 };
#endif

#ifdef __x86_64__
#define CALLER_SP ((void **)__builtin_frame_address(0) + 2)
#else
#define CALLER_SP __builtin_dwarf_cfa()
#endif
/*
 * CALLER_OF_THIS is the `ip`, `sp` and `fp` of the current function's caller, and CALLER_PARAMETERS
 * declares parameters to receive them. As three arguments, they stay in registers.
 */
#define CALLER_OF_THIS __builtin_return_address(0), CALLER_SP, *(void **)__builtin_frame_address(0)
#define CALLER_PARAMETERS const void *ip, const void *sp, const void *fp

struct thread {
	/*
	 * The value of `epoch`, once every recorder has the thread's name. This is the only member
	 * that the fast path tests.
	 */
	uint64_t current_epoch;
	uint64_t writer; /* the thread's ids and PID namespace, packed by writer_make() */
	/* How many nanoseconds the time namespace's clock is ahead of the kernel's. */
	int64_t time_offset;
	clock_function *clock;
	_Atomic uint64_t next_span_id;
	uint64_t epoch; /* the epoch in which the cache was filled */
	/* A bit for each control page slot whose recorder may lack the thread's name. */
	uint32_t name_pending;
	/*
	 * Identifies the packet of a flight recorder to which the thread last wrote its name, or is
	 * 0. Old packets are overwritten, so the thread writes its name again in each new one.
	 */
	uint64_t named_packet;
	char name[NAME_SIZE];
	uint64_t name_read_at; /* `name` is at least as recent as this time */
	uint32_t locked_ring;  /* the locked ring to try first */
	bool has_identity;     /* whether `identity` has been read in this epoch */
	/* The thread's user ids, group ids and namespaces, in the order of enum context. */
	uint32_t identity[APPLICATION_CONTEXTS - CONTEXT_VUID];
	struct caller caller; /* the code that emitted the event that is being written */
	/*
	 * The lowest address from which the thread's stack is known to be readable up to its top,
	 * or 0 if that has not been tested.
	 */
	uintptr_t stack_readable_from;
	uintptr_t stack_floor; /* no address from here down is on the thread's stack */
};

#ifdef WEFT_AGENT
#include "runtime/libweft/thread_table.h"
#else
/* The calling thread's cache. It is initial-exec, since the other TLS models call malloc(). */
extern hidden __thread struct thread this_thread __attribute__((tls_model("initial-exec")));

static always_inline char *thread_pointer(void)
{
	return __builtin_thread_pointer();
}

/* Returns an address above the frames of any thread but the first, and near its descriptor. */
static always_inline uintptr_t thread_locals_address(void)
{
	return (uintptr_t)&this_thread;
}
#endif

/*
 * Points to the process's epoch, a number that changes whenever all threads must refresh their
 * caches. It is 0 in a forked child until the child begins a new epoch.
 */
extern hidden _Atomic uint64_t *_Atomic process_epoch;

/*
 * Call this when libweft is loaded. It does in advance what it can of the work of the first event.
 * It also registers a fork handler if the process has no rseq. The handler is for emulators, which
 * accept MADV_WIPEONFORK and then ignore it.
 */
void thread_load(void);
/*
 * Moves the process's epoch to a page that a fork zeroes. Call this before using any buffer.
 * Returns false if a fork could go unnoticed, and the process must then write to no buffer.
 */
bool thread_prepare_process(void);
/* Begins a new epoch, so that every thread refreshes its cache and logs its name again. */
void thread_new_epoch(struct own_namespaces *own);
/* Reads the calling thread's ids, name and clock into `this_thread`, as valid for `epoch`. */
void thread_fill_cache(uint64_t epoch);
/* Reads the calling thread's name into its cache, and sets `name_read_at` to `renamed_at`. */
void thread_read_name(uint64_t renamed_at);
/* Returns an id that no other span of this user's processes has. It is never 0. */
uint64_t thread_new_span_id(void);

/* Returns whether the thread's cache is valid and every recorder has the thread's name. */
static always_inline bool thread_is_current(void)
{
	return this_thread.current_epoch == load_relaxed(load_relaxed(&process_epoch));
}

/*
 * Sets `this_thread.caller` until the end of the enclosing block. The old value is then restored,
 * because an event in a signal handler may have interrupted another event.
 */
#define scoped_caller(...)                                                                   \
	__attribute__((cleanup(thread_restore_caller), unused)) struct caller outer_caller = \
		thread_set_caller((struct caller){ __VA_ARGS__ })

static always_inline struct caller thread_set_caller(struct caller caller)
{
	struct caller outer = this_thread.caller;
	this_thread.caller = caller;
	return outer;
}

static always_inline void thread_restore_caller(const struct caller *outer)
{
	this_thread.caller = *outer;
}

/*
 * Returns the time by `clock`: cycles, or nanoseconds of CLOCK_MONOTONIC outside any time
 * namespace. The thread's cache must be filled.
 */
static always_inline uint64_t thread_now(enum record_clock clock)
{
	if (clock == RECORD_CLOCK_CYCLES)
		return cycle_counter_read();
	struct timespec now;
	this_thread.clock(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec - this_thread.time_offset;
}
