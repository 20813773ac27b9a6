/* weft_tracef() and weft_tracelog(): ordinary events, one for each level. */
#include <stdarg.h>
#include <stdio.h>
#include <weft.h>

#include "event/field.h"
#include "lib/emit.h"
#include "lib/scratch.h"
#include "shm/ring.h"
#include "shm/sys.h"

#define LOG_FIELDS ".string.msg.string.file.i32.line.string.func"
#define LOG_EVENT(level) \
	WEFT_UNBOUND_(events[(level) + 1], "event." #level ".weft.tracelog" LOG_FIELDS, NULL)

static struct weft_event_ events[LEVEL_LAST + 2] = {
	WEFT_UNBOUND_(events[0], "event.14.weft.tracef.string.msg", NULL),
	LOG_EVENT(0),
	LOG_EVENT(1),
	LOG_EVENT(2),
	LOG_EVENT(3),
	LOG_EVENT(4),
	LOG_EVENT(5),
	LOG_EVENT(6),
	LOG_EVENT(7),
	LOG_EVENT(8),
	LOG_EVENT(9),
	LOG_EVENT(10),
	LOG_EVENT(11),
	LOG_EVENT(12),
	LOG_EVENT(13),
	LOG_EVENT(14),
};

int weft_log_on_(int level)
{
	return weft_on_(&events[level + 1]);
}

void weft_log_(int level, const char *file, int line, const char *func, const char *format, ...)
{
	int saved = errno;
	char brief[512];
	va_list args;
	va_start(args, format);
	int length = vsnprintf(brief, sizeof(brief), format, args);
	va_end(args);

	// What cannot be formatted, or given room, is still recorded, and shows that.
	const char *message = length < 0 ? format : brief;
	char *scratch = length >= (int)sizeof(brief) ? scratch_take() : NULL;
	if (scratch) {
		errno = saved; /* for %m */
		va_start(args, format);
		vsnprintf(scratch, SCRATCH_SIZE, format, args);
		va_end(args);
		message = scratch;
	} else if (length >= (int)sizeof(brief)) {
		put_text(brief + sizeof(brief) - sizeof("[cut]"), "[cut]");
	}

	const uint64_t values[] = { (uintptr_t)message, (uintptr_t)file, line, (uintptr_t)func };
	emit_for(&events[level + 1], values, CALLER_OF_THIS);
	if (scratch)
		scratch_return(scratch);
	errno = saved;
}
