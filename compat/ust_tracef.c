/* lttng_ust_tracef() and lttng_ust_tracelog(), whose tracepoints are the library's own. */
#include <string.h>

#include "compat/ust_abi.h"
#include "compat/watcher_thread.h"
#include "runtime/libweft/tracef_message.h"

/* clang-format off */
#define EACH_LEVEL(op) \
	op(EMERG) op(ALERT) op(CRIT) op(ERR) op(WARNING) op(NOTICE) op(INFO) op(DEBUG_SYSTEM) \
	op(DEBUG_PROGRAM) op(DEBUG_PROCESS) op(DEBUG_MODULE) op(DEBUG_UNIT) op(DEBUG_FUNCTION) \
	op(DEBUG_LINE) op(DEBUG)
/* clang-format on */

#define TRACEF_TRACEPOINT lttng_ust_tracepoint_lttng_ust_tracef___event
#define TRACEF_EVENT weft_event_lttng_ust_tracef_weft_event
#define LOG_TRACEPOINT(level) \
	lttng_ust_tracepoint_lttng_ust_tracelog___LTTNG_UST_TRACEPOINT_LOGLEVEL_##level
#define LOG_EVENT(level) weft_event_lttng_ust_tracelog_weft_LTTNG_UST_TRACEPOINT_LOGLEVEL_##level
#define LOG_FUNCTION(level) lttng_ust__tracelog_LTTNG_UST_TRACEPOINT_LOGLEVEL_##level
#define VLOG_FUNCTION(level) lttng_ust__vtracelog_LTTNG_UST_TRACEPOINT_LOGLEVEL_##level

/* Where lttng_ust_tracelog() was called. lttng_ust_tracef() has no origin. */
struct origin {
	const char *file;
	int line;
	const char *function;
};

__attribute__((format(printf, 3, 0))) static void emit(struct weft_event_ *event,
						       const struct origin *origin,
						       const char *format, va_list args,
						       CALLER_PARAMETERS)
{
	if (!weft_on_(event))
		return;
	struct message message;
	message_format(&message, format, args);
	const uint64_t values[] = { origin ? origin->line : 0,
				    (uintptr_t)(origin ? origin->file : NULL),
				    (uintptr_t)(origin ? origin->function : NULL),
				    (uintptr_t)message.text, strlen(message.text) };
	weft_compat_emit_about(event, origin ? values : values + 3, ip, sp, fp);
	message_release(&message);
}

WEFT_EVENT_AT(WEFT_DEBUG, lttng_ust_tracef, event, WEFT_TEXT(msg));

/*
 * A program may have its own copy of these tracepoints, so we reach them only by their exported
 * names.
 */
exported struct ust_tracepoint TRACEF_TRACEPOINT = { sizeof(struct ust_tracepoint),
						     "lttng_ust_tracef", .name = "event" };

exported __attribute__((format(printf, 1, 2))) void lttng_ust__tracef(const char *format, ...);
exported __attribute__((format(printf, 1, 0))) void lttng_ust__vtracef(const char *format,
								       va_list args);

void lttng_ust__tracef(const char *format, ...)
{
	va_list args;
	va_start(args, format);
	emit(&TRACEF_EVENT, NULL, format, args, CALLER_OF_THIS);
	va_end(args);
}

void lttng_ust__vtracef(const char *format, va_list args)
{
	emit(&TRACEF_EVENT, NULL, format, args, CALLER_OF_THIS);
}

#define DEFINE_LEVEL(level)                                                                        \
	WEFT_EVENT_AT(WEFT_##level, lttng_ust_tracelog, LTTNG_UST_TRACEPOINT_LOGLEVEL_##level,     \
		      WEFT_I32(line), WEFT_STRING(file), WEFT_STRING(func), WEFT_TEXT(msg));       \
	exported struct ust_tracepoint LOG_TRACEPOINT(level) = { sizeof(struct ust_tracepoint),    \
								 "lttng_ust_tracelog",             \
								 .name = "LTTNG_UST_TRACEPOINT_"   \
									 "LOGLEVEL_" #level };     \
	exported __attribute__((format(printf, 4, 5))) void LOG_FUNCTION(                          \
		level)(const char *file, int line, const char *function, const char *format, ...); \
	exported __attribute__((format(printf, 4, 0))) void VLOG_FUNCTION(                         \
		level)(const char *file, int line, const char *function, const char *format,       \
		       va_list args);                                                              \
	void LOG_FUNCTION(level)(const char *file, int line, const char *function,                 \
				 const char *format, ...)                                          \
	{                                                                                          \
		va_list args;                                                                      \
		va_start(args, format);                                                            \
		emit(&LOG_EVENT(level), &(struct origin){ file, line, function }, format, args,    \
		     CALLER_OF_THIS);                                                              \
		va_end(args);                                                                      \
	}                                                                                          \
	void VLOG_FUNCTION(level)(const char *file, int line, const char *function,                \
				  const char *format, va_list args)                                \
	{                                                                                          \
		emit(&LOG_EVENT(level), &(struct origin){ file, line, function }, format, args,    \
		     CALLER_OF_THIS);                                                              \
	}

EACH_LEVEL(DEFINE_LEVEL)

static bool set_state(struct ust_tracepoint *tracepoint, struct weft_event_ *event)
{
	bool is_on = watcher_flag_is_needed(event);
	tracepoint->state = is_on;
	return is_on;
}

bool tracef_update_flags(void)
{
	bool any = set_state(&TRACEF_TRACEPOINT, &TRACEF_EVENT);
#define SET_LEVEL(level) any |= set_state(&LOG_TRACEPOINT(level), &LOG_EVENT(level));
	EACH_LEVEL(SET_LEVEL)
	return any;
}
