#include "runtime/libweft/stack_capture.h"

#include <pthread.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/param.h>

#include "runtime/libweft/mappings.h"
#include "runtime/libweft/scratch.h"
#include "runtime/shm/raw_syscalls.h"

/*
 * PAGE is the smallest page size. A stack pointer that is further than THREAD_STACK_MAX below the
 * top of its thread's stack is treated as being on a foreign stack.
 */
enum { PAGE = 4096, THREAD_STACK_MAX = 16 << 20, PROBES_AT_ONCE = 16 };

/*
 * Returns an address above all frames of the thread's stack. The main thread has the kernel's
 * auxiliary data there, and the other threads have their thread-local variables.
 */
static uintptr_t thread_stack_top(void)
{
	static _Atomic uintptr_t first_top;
	if (writer_pid(this_thread.writer) != writer_tid(this_thread.writer))
		return thread_locals_address();
	if (unlikely(!load_relaxed(&first_top)))
		store_relaxed(&first_top, getauxval(AT_RANDOM) & ~7UL);
	return load_relaxed(&first_top);
}

/*
 * Returns the lowest address of the thread's stack, or 0. No call that is safe here provides it,
 * but glibc and musl both keep the stack's address and size side by side, in the thread descriptor
 * that lies at its top.
 */
static uintptr_t find_block(uintptr_t top)
{
	enum { WORDS = 32, DESCRIPTOR_MAX = 2560 };
	uintptr_t self = (uintptr_t)pthread_self(), words[WORDS];
	for (uintptr_t at = self; at < self + DESCRIPTOR_MAX; at += 8 * (WORDS - 1)) {
		size_t count = sys_read_own_memory(words, sizeof(words),
						   &(struct iovec){ (void *)at, sizeof(words) },
						   1) /
			       8;
		for (size_t i = 0; i + 1 < count; i++)
			if (words[i] && words[i] < top && words[i + 1] >= 4 * (size_t)PAGE &&
			    words[i + 1] >> 40 == 0 &&
			    words[i] + words[i + 1] - self < 16 * (size_t)PAGE)
				return words[i];
	}
	return 0;
}

/*
 * Probes the stack downwards, and returns whether `sp` is on it. Memory counts as the thread's own
 * stack if it is within the stack's block, and readable from the top down without a gap.
 */
static __attribute__((noinline)) bool extend_readable(uintptr_t top, uintptr_t sp)
{
	if (!this_thread.stack_readable_from && top == thread_locals_address())
		this_thread.stack_floor = find_block(top);
	uintptr_t known = this_thread.stack_readable_from ? this_thread.stack_readable_from :
							    top & -PAGE;
	if (sp <= this_thread.stack_floor) {
		this_thread.stack_readable_from = known;
		return false;
	}
	for (size_t count = 0, read = 0; known > sp && read == count; known -= read * PAGE) {
		struct iovec pages[PROBES_AT_ONCE];
		for (count = 0; count < PROBES_AT_ONCE && known - count * PAGE > sp; count++)
			pages[count] = (struct iovec){ (void *)(known - (count + 1) * PAGE), 1 };
		read = sys_read_own_memory((char[PROBES_AT_ONCE]){ 0 }, count, pages, count);
	}
	this_thread.stack_readable_from = known;
	if (known > sp)
		this_thread.stack_floor = sp;
	return known <= sp;
}

static bool is_on_thread_stack(uintptr_t top, uintptr_t sp)
{
	if (sp >= top || top - sp > THREAD_STACK_MAX || sp <= this_thread.stack_floor)
		return false;
	return (this_thread.stack_readable_from && sp >= this_thread.stack_readable_from) ||
	       extend_readable(top, sp);
}

static struct piece follow_links(char *scratch, uintptr_t fp, uintptr_t sp, uintptr_t top)
{
	size_t copy_size = CALLER_STACK_FLAGS ? LINKED_COPY_SIZE : 0, count = 0;
	memset(scratch, 0, copy_size);
	memcpy(scratch, (const void *)sp, MIN(copy_size, top - sp));
	struct frame_link *links = (void *)(scratch + copy_size);
	while (count < STACK_DEPTH_MAX && fp >= sp && fp <= top - sizeof(*links) && fp % 8 == 0) {
		links[count] = *(const struct frame_link *)fp;
		sp = fp + sizeof(*links);
		fp = links[count++].next;
	}
	return (struct piece){ scratch, copy_size + count * sizeof(*links) };
}

/*
 * Copies a stack that is not the thread's own, through the kernel, since another thread may at any
 * moment unmap what lies past a coroutine's stack.
 */
static struct piece copy_foreign(char *scratch, uintptr_t sp, size_t size)
{
	// If the stack is empty, the page that begins at `sp` may not exist.
	size_t in_page = MIN(size, -sp % PAGE);
	size = MIN(size, SCRATCH_SIZE);
	size = scratch ?
		       sys_read_own_memory(scratch, size, &(struct iovec){ (void *)sp, size }, 1) :
		       0;
	return size ? (struct piece){ scratch, size } : (struct piece){ (const void *)sp, in_page };
}

void stack_capture(struct stack_capture *capture, struct stack_options options, size_t room)
{
	capture->scratch = NULL;
	capture->header.kind = capture->header.words = 0;
	capture->pieces[0] = (struct piece){ &capture->header, offsetof(struct record_stack, ip) };
	capture->pieces[1] = (struct piece){ "", 0 };
	if (!(options.kinds & STACK_USER))
		return;

	int saved = errno;
	mappings_report();
	const struct caller *caller = &this_thread.caller;
	uintptr_t sp = (uintptr_t)caller->sp, top = thread_stack_top();
	size_t size = MIN(stack_copy_size(options), STACK_COPY_MAX);
	bool is_thread_stack = is_on_thread_stack(top, sp);
	if (!is_thread_stack || options.by_frame_pointers)
		capture->scratch = scratch_take();
	bool is_linked = is_thread_stack && capture->scratch;
	struct piece body = is_linked ?
				    follow_links(capture->scratch, (uintptr_t)caller->fp, sp, top) :
			    is_thread_stack ? (struct piece){ caller->sp, MIN(size, top - sp) } :
					      copy_foreign(capture->scratch, sp, size);
	body.size = MIN(body.size, room - MIN(room, sizeof(capture->header))) & ~7UL;
	capture->header = (struct record_stack){ (is_linked ? STACK_LINKED : STACK_COPIED) |
							 (caller->site ? STACK_SKIPS_FIRST : 0) |
							 CALLER_STACK_FLAGS,
						 body.size / 8, (uintptr_t)caller->ip, sp,
						 (uintptr_t)caller->fp };
	capture->pieces[0].size = sizeof(capture->header);
	capture->pieces[1] = body;
	errno = saved;
}

void stack_release(struct stack_capture *capture)
{
	if (capture->scratch)
		scratch_return(capture->scratch);
}
