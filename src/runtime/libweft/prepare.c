/* weft_prepare() does in advance all the work of a thread's first event, except for binding it. */
#include <weft.h>

#include "runtime/libweft/attachment.h"
#include "runtime/libweft/startup.h"
#include "runtime/libweft/thread_enter.h"
#include "runtime/shm/raw_syscalls.h"

/* musl 1.2.3 lacks it. */
#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static void touch(void *start, size_t size)
{
	// Rings can be smaller than a page.
	uintptr_t skew = (uintptr_t)start % getpagesize();
	sys_advise((char *)start - skew, size + skew, MADV_POPULATE_WRITE);
}

static void touch_buffer(const struct attachment *attachment, const void *unused)
{
	(void)unused;
	const struct buffer *buffer = &attachment->buffer;
	touch(buffer->header, buffer->data - (char *)buffer->header);
	for (uint32_t ring = 0; ring < buffer->ring_count; ring++)
		if (buffer_has_ring(buffer, attachment->cpus, ring))
			touch(attachment->ring_views[ring].data,
			      ring_view_size(&attachment->ring_views[ring]));
}

static bool join_all(uint64_t generation)
{
	bool any = false;
	for (int role = 0; role < CONTROL_PAGE_ROLES; role++) {
		for (unsigned index = 0; index < CONTROL_SLOTS; index++) {
			struct desc_view view;
			const struct attachment *attachment;
			if (desc_view_read(&view, role, index, generation))
				any |= attachment_join(&view, generation, &attachment) == JOINED;
		}
	}
	return any;
}

void weft_prepare(void)
{
	int saved = errno;
	const struct control_page *page = startup_get()->page;
	if (page && join_all(atomic_load(&page->generation))) {
		attachments_visit(touch_buffer, NULL);
		thread_enter();
	}
	errno = saved;
}
