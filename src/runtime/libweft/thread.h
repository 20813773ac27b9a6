/*
 * Who is writing, and what time it is. A thread caches both, and the cache holds while its epoch is
 * the process's. That lives in a page which the kernel zeroes in the child of any kind of fork.
 */
#pragma once

#include "runtime/event/context.h"
#include "runtime/libweft/vdso.h"
#include "runtime/shm/control_page.h"
#include "runtime/shm/cycle_counter.h"

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define always_inline inline __attribute__((always_inline))
#define hidden __attribute__((visibility("hidden")))

/* The registers of the code that called libweft, as they will be when that call returns. */
struct caller {
	const void *ip;
	const void *sp;
	const void *fp;
	const void *site; /* NULL, or where that code was called from, if it is only a go-between */
};

#ifdef __x86_64__
#define CALLER_SP ((void **)__builtin_frame_address(0) + 2)
#else
#define CALLER_SP __builtin_dwarf_cfa()
#endif
/* As three arguments, which stay in registers. */
#define CALLER_OF_THIS __builtin_return_address(0), CALLER_SP, *(void **)__builtin_frame_address(0)
#define CALLER_PARAMETERS const void *ip, const void *sp, const void *fp

struct thread {
	uint64_t current_epoch; /* is epoch, once every session has the thread's name */
	uint64_t writer;
	int64_t time_offset;
	clock_function *clock;
	_Atomic uint64_t next_span_id;
	uint64_t epoch;
	uint32_t name_pending; /* a bit for each slot of a board whose session lacks its name */
	uint64_t named_packet; /* the last one to which it wrote its name */
	char name[NAME_SIZE];
	uint64_t name_read_at; /* the name is at least this recent */
	uint32_t locked_ring;  /* the one to try first */
	bool has_identity;
	uint32_t identity[APPLICATION_CONTEXTS - CONTEXT_VUID];
	struct caller caller;	       /* of the event that is being written */
	uintptr_t stack_readable_from; /* its stack has been found readable from here to its top */
	uintptr_t stack_floor;	       /* nothing from here down is on that stack */
};

/* Initial-exec, since the other models call malloc. */
extern hidden __thread struct thread this_thread __attribute__((tls_model("initial-exec")));
extern hidden _Atomic uint64_t *_Atomic process_epoch;

/* At load. Covers emulators, which accept the kernel's way of noticing a fork and then ignore it.
 */
void thread_watch_forks(void);
/* Before a buffer is used. False if forks could go unnoticed. */
bool thread_prepare_process(void);
/* Makes every thread log its name again, for the sake of a new buffer. */
void thread_new_epoch(void);
void thread_fill_cache(uint64_t epoch);
/* Reads the name again, after a recorder has found at that time that it may have changed. */
void thread_read_name(uint64_t renamed_at);
uint64_t thread_new_span_id(void);

static always_inline bool thread_is_current(void)
{
	return this_thread.current_epoch == load_relaxed(load_relaxed(&process_epoch));
}

/* For the length of a scope. An event in a signal handler puts back the one that it interrupted. */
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

static always_inline uint64_t thread_now(enum record_clock clock)
{
	if (clock == RECORD_CLOCK_COUNTER)
		return cycle_counter_read();
	struct timespec now;
	this_thread.clock(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec - this_thread.time_offset;
}
