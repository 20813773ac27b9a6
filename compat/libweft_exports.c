/* The entry points of libweft-compat.so, which add the state dump to libweft's own functions. */
#define INSIDE_LIBWEFT_COMPAT
#include "compat/libweft_exports.h"

#include "compat/statedump.h"
#include "runtime/libweft/defined_events.h"
#include "runtime/libweft/emit.h"
#include "runtime/libweft/startup.h"
#include "runtime/shm/raw_syscalls.h"

enum { NAME_SHOWN_MAX = 200 };

int weft_compat_bind(struct weft_event_ *event)
{
	return weft_bind_(event);
}

struct weft_event_ *weft_compat_define(const struct weft_definition *definition)
{
	struct weft_defined *defined = weft_define(definition);
	return defined ? &defined->event : NULL;
}

static char *append_part(char *at, const char *part)
{
	*at++ = '.';
	for (size_t i = 0; part[i] && i < NAME_SHOWN_MAX; i++)
		*at++ = (char)(part[i] == '.' ? '_' : part[i]);
	*at = '\0';
	return at;
}

struct weft_event_ *weft_compat_refuse(const char *provider, const char *name, int level,
				       const char *reason)
{
	char text[4 * NAME_SHOWN_MAX];
	append_part(
		append_part(append_part(str_append_number(str_append(text, "refused."), level, 10),
					provider),
			    name),
		reason);
	struct weft_defined *defined = defined_intern(text);
	return defined ? &defined->event : NULL;
}

void weft_compat_unlist(struct weft_event_ *event)
{
	defined_set_listed((struct weft_defined *)event, false);
}

static __attribute__((noinline)) void emit_first(struct weft_event_ *event, const uint64_t *values,
						 CALLER_PARAMETERS, const void *site)
{
	statedump_write_if_needed();
	emit_for_caller(event, values, ip, sp, fp, site);
}

void weft_compat_emit(struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS,
		      const void *site)
{
	// A thread is not current after a fork, nor after the process has joined a recorder. In
	// both cases a state dump may be due.
	if (unlikely(!thread_is_current()))
		emit_first(event, values, ip, sp, fp, site);
	else
		emit_for_caller(event, values, ip, sp, fp, site);
}

void weft_compat_lose(struct weft_event_ *event)
{
	const struct binding *binding = binding_of(event);
	for (unsigned i = 0; i < binding->plan.target_count; i++)
		add_relaxed(&binding->targets[i].attachment->join_errors->no_buffer, 1);
}

static _Atomic uint64_t rescans;

void weft_compat_survey(void)
{
	statedump_rescan();
	atomic_fetch_add(&rescans, 1);
}

/*
 * The address range of the file from which this thread last emitted an event, and the epoch and the
 * count of rescans at which that file was reported.
 */
static __thread struct {
	struct code_range range;
	uint64_t epoch;
	uint64_t rescans;
} last_reported __attribute__((tls_model("initial-exec")));

static __attribute__((noinline)) void emit_after_reporting(struct weft_event_ *event,
							   const uint64_t *values,
							   CALLER_PARAMETERS)
{
	last_reported.rescans = atomic_load(&rescans);
	last_reported.range = statedump_report_code(ip);
	last_reported.epoch = this_thread.epoch;
	emit_for_caller(event, values, ip, sp, fp, NULL);
}

void weft_compat_emit_about(struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS)
{
	if (unlikely(last_reported.epoch != load_relaxed(load_relaxed(&process_epoch)) ||
		     last_reported.rescans != load_relaxed(&rescans) ||
		     (uintptr_t)ip - last_reported.range.start >=
			     last_reported.range.end - last_reported.range.start))
		emit_after_reporting(event, values, ip, sp, fp);
	else
		emit_for_caller(event, values, ip, sp, fp, NULL);
}

bool weft_compat_is_traceable(void)
{
	return startup_get()->page;
}
