/* weft_tracef() and weft_tracelog(): ordinary events, one for each level. */
#include <stdarg.h>
#include <weft.h>

#include "runtime/event/field_type.h"
#include "runtime/libweft/emit.h"
#include "runtime/libweft/tracef_message.h"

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
	struct message message;
	va_list args;
	va_start(args, format);
	message_format(&message, format, args);
	va_end(args);
	const uint64_t values[] = { (uintptr_t)message.text, (uintptr_t)file, line,
				    (uintptr_t)func };
	emit_for_caller(&events[level + 1], values, CALLER_OF_THIS, NULL);
	message_release(&message);
}
