#define COMPAT_CORE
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

static char *put_word(char *at, const char *word)
{
	*at++ = '.';
	for (size_t i = 0; word[i] && i < NAME_SHOWN_MAX; i++)
		*at++ = (char)(word[i] == '.' ? '_' : word[i]);
	*at = '\0';
	return at;
}

struct weft_event_ *weft_compat_refuse(const char *provider, const char *name, int level,
				       const char *reason)
{
	char text[4 * NAME_SHOWN_MAX];
	put_word(put_word(put_word(str_append_number(str_append(text, "refused."), level, 10),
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
	statedump_offer();
	emit_for_caller(event, values, ip, sp, fp, site);
}

void weft_compat_emit(struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS,
		      const void *site)
{
	// A thread is not current after a fork, nor after a session has begun.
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

static _Atomic uint64_t surveys;

void weft_compat_survey(void)
{
	statedump_survey();
	atomic_fetch_add(&surveys, 1);
}

/* The latest that this thread was in, and the epoch in which the sessions were told of it. */
static __thread struct {
	struct code_range range;
	uint64_t epoch;
	uint64_t surveys;
} noticed __attribute__((tls_model("initial-exec")));

static __attribute__((noinline)) void emit_noticing(struct weft_event_ *event,
						    const uint64_t *values, CALLER_PARAMETERS)
{
	noticed.surveys = atomic_load(&surveys);
	noticed.range = statedump_notice(ip);
	noticed.epoch = this_thread.epoch;
	emit_for_caller(event, values, ip, sp, fp, NULL);
}

void weft_compat_emit_about(struct weft_event_ *event, const uint64_t *values, CALLER_PARAMETERS)
{
	if (unlikely(noticed.epoch != load_relaxed(load_relaxed(&process_epoch)) ||
		     noticed.surveys != load_relaxed(&surveys) ||
		     (uintptr_t)ip - noticed.range.start >=
			     noticed.range.end - noticed.range.start))
		emit_noticing(event, values, ip, sp, fp);
	else
		emit_for_caller(event, values, ip, sp, fp, NULL);
}

bool weft_compat_is_traceable(void)
{
	return startup_get()->page;
}
