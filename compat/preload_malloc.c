/* --preload malloc: wraps the allocator, with the events of LTTng's liblttng-ust-libc-wrapper. */
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

#include "compat/preload.h"

WEFT_EVENT(lttng_ust_libc, malloc, WEFT_U64(size), WEFT_HEX64(ptr));
WEFT_EVENT(lttng_ust_libc, free, WEFT_HEX64(ptr));
WEFT_EVENT(lttng_ust_libc, calloc, WEFT_U64(nmemb), WEFT_U64(size), WEFT_HEX64(ptr));
WEFT_EVENT(lttng_ust_libc, realloc, WEFT_HEX64(in_ptr), WEFT_U64(size), WEFT_HEX64(ptr));
WEFT_EVENT(lttng_ust_libc, memalign, WEFT_U64(alignment), WEFT_U64(size), WEFT_HEX64(ptr));
WEFT_EVENT(lttng_ust_libc, posix_memalign, WEFT_HEX64(out_ptr), WEFT_U64(alignment), WEFT_U64(size),
	   WEFT_I32(result));

static __typeof__(malloc) *next_malloc;
static __typeof__(free) *next_free;
static __typeof__(calloc) *next_calloc;
static __typeof__(realloc) *next_realloc;
static __typeof__(memalign) *next_memalign;
static __typeof__(aligned_alloc) *next_aligned_alloc;
static __typeof__(posix_memalign) *next_posix_memalign;
static __typeof__(valloc) *next_valloc;
static __typeof__(pvalloc) *next_pvalloc;

/* An allocator may build one function on another, and only the outer call is the program's. */
static per_thread volatile unsigned depth;

/* A sanitizer allocates before libc has the environment, which libweft needs in order to start. */
static bool is_loaded;

#define outer_call(expression)                                 \
	({                                                     \
		depth++;                                       \
		__typeof__(expression) result_ = (expression); \
		depth--;                                       \
		result_;                                       \
	})

#define trace(name, ...)                                                                     \
	(!depth && likely(is_loaded || environ) && weft_enabled(lttng_ust_libc, name) ?      \
		 weft_compat_emit_about(&weft_event_lttng_ust_libc_weft_##name,              \
					(const uint64_t[]){ __VA_ARGS__ }, CALLER_OF_THIS) : \
		 (void)0)

static void find_all(void)
{
	depth++;
	find_next(free);
	find_next(malloc);
	find_next(calloc);
	find_next(realloc);
	find_next(memalign);
	find_next(aligned_alloc);
	find_next(posix_memalign);
	find_next(valloc);
	find_next(pvalloc);
	depth--;
}

__attribute__((constructor)) static void load(void)
{
	if (!next_malloc)
		find_all();
	is_loaded = true;
}

/* Before glibc 2.34, dlsym() allocates, and does without if it must. */
static void *refuse(void)
{
	errno = ENOMEM;
	return NULL;
}

exported void *malloc(size_t size)
{
	if (unlikely(depth && !next_calloc))
		return refuse();
	void *block = outer_call(next(malloc)(size));
	trace(malloc, size, as_word(block));
	return block;
}

exported void *calloc(size_t nmemb, size_t size)
{
	if (unlikely(depth && !next_calloc))
		return refuse();
	void *block = outer_call(next(calloc)(nmemb, size));
	trace(calloc, nmemb, size, as_word(block));
	return block;
}

exported void free(void *ptr)
{
	// The event comes first, since another thread may be given the block as soon as it is
	// freed.
	trace(free, as_word(ptr));
	if (!ptr || unlikely(depth && !next_free))
		return;
	depth++;
	next(free)(ptr);
	depth--;
}

exported void *realloc(void *ptr, size_t size)
{
	uint64_t address = as_word(ptr);
	void *block = outer_call(next(realloc)(ptr, size));
	trace(realloc, address, size, as_word(block));
	return block;
}

exported void *memalign(size_t alignment, size_t size)
{
	void *block = outer_call(next(memalign)(alignment, size));
	trace(memalign, alignment, size, as_word(block));
	return block;
}

/* LTTng has no event for these three, but without one their blocks could not be accounted for. */
exported void *aligned_alloc(size_t alignment, size_t size)
{
	void *block = outer_call(next(aligned_alloc)(alignment, size));
	trace(memalign, alignment, size, as_word(block));
	return block;
}

exported void *valloc(size_t size)
{
	void *block = outer_call(next(valloc)(size));
	trace(memalign, getpagesize(), size, as_word(block));
	return block;
}

exported void *pvalloc(size_t size)
{
	void *block = outer_call(next(pvalloc)(size));
	trace(memalign, getpagesize(), size, as_word(block));
	return block;
}

exported int posix_memalign(void **memptr, size_t alignment, size_t size)
{
	int result = outer_call(next(posix_memalign)(memptr, alignment, size));
	trace(posix_memalign, result ? 0 : as_word(*memptr), alignment, size, result);
	return result;
}
