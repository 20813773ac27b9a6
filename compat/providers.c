/*
 * Registers the LTTng tracepoint providers that a program loads. Each of a provider's events gets a
 * weft event, and a hook that connects the provider's probe to the program's tracepoints.
 */
#include "compat/probe_receiver.h"
#include "compat/rcu.h"
#include "compat/tracepoints.h"
#include "compat/watcher_thread.h"
#include "runtime/shm/raw_syscalls.h"

struct event {
	struct receiver receiver;
	struct hook hook;
};

struct provider {
	struct provider *next;
	const char *name;
	size_t size;
	size_t event_count;
	struct event events[];
};

static struct provider *providers;

/*
 * A program aborts if registering returns NULL, so it gets this if its provider is not registered,
 * as when there is no memory.
 */
static struct provider placeholder;

static void event_init(struct event *event, const char *provider, const struct ust_event *described)
{
	receiver_init(&event->receiver, provider, described);
	event->hook = (struct hook){ provider,
				     described->name,
				     described->class->signature,
				     { { described->class->probe, &event->receiver.target } },
				     .is_from_provider = true,
				     described->class->signature };
}

/*
 * Sets the flags of a provider's hooks, and returns whether any is on. Refused events are bound
 * too, which is how recorders learn of them.
 */
static bool provider_update_flags(struct provider *provider)
{
	bool any = false;
	for (struct event *event = provider->events;
	     event < provider->events + provider->event_count; event++)
		any |= event->hook.is_on =
			event->receiver.translation.event &&
			watcher_flag_is_needed(event->receiver.translation.event);
	return any;
}

bool providers_update_flags(void)
{
	bool any = false;
	for (struct provider *provider = providers; provider; provider = provider->next)
		any |= provider_update_flags(provider);
	weft_sites_update();
	return any;
}

static struct provider *provider_create(const struct ust_provider *described)
{
	bool is_known = described->size >= offsetof(struct ust_provider, minor) &&
			described->major >= UST_MAJOR_OLDEST &&
			described->major <= UST_MAJOR_NEWEST;
	size_t count = is_known ? described->event_count : 1,
	       size = sizeof(placeholder) + count * sizeof(struct event);
	struct provider *provider = sys_map(-1, size, PROT_READ | PROT_WRITE);
	if (!provider)
		return NULL;
	*provider = (struct provider){ .name = described->name, size, count };
	for (size_t i = 0; is_known && i < count; i++)
		event_init(&provider->events[i], described->name, described->events[i]);
	if (!is_known)
		provider->events->receiver.translation = (struct translation){
			weft_compat_refuse(
				described->name, "*", LEVEL_DEFAULT,
				"it was built for a version of LTTng-UST that weft does not know"),
			.is_refused = true
		};
	return provider;
}

exported struct provider *lttng_ust_probe_register(const struct ust_provider *described);
exported void lttng_ust_probe_unregister(struct provider *provider);

struct provider *lttng_ust_probe_register(const struct ust_provider *described)
{
	int saved = errno;
	struct provider *provider = weft_compat_is_traceable() ? provider_create(described) : NULL;
	if (provider) {
		watcher_start();
		weft_sites_lock();
		provider->next = providers;
		providers = provider;
		provider_update_flags(provider);
		for (size_t i = 0; i < provider->event_count; i++)
			if (!provider->events[i].receiver.translation.is_refused)
				weft_sites_add_hook(&provider->events[i].hook);
		weft_sites_connect(provider->name);
		weft_sites_unlock();
		weft_compat_survey();
	}
	errno = saved;
	return provider ? provider : &placeholder;
}

/* Returns whether another loaded copy of a provider still has the event `wanted`. */
static bool is_in_use(const struct weft_event_ *wanted, size_t index)
{
	for (const struct provider *provider = providers; provider; provider = provider->next)
		if (index < provider->event_count &&
		    provider->events[index].receiver.translation.event == wanted)
			return true;
	return false;
}

void lttng_ust_probe_unregister(struct provider *provider)
{
	if (!provider || provider == &placeholder)
		return;
	weft_sites_lock();
	struct provider **link = &providers;
	while (*link != provider)
		link = &(*link)->next;
	*link = provider->next;
	for (size_t i = 0; i < provider->event_count; i++) {
		struct event *event = &provider->events[i];
		if (!event->receiver.translation.is_refused)
			weft_sites_remove_hook(&event->hook);
		if (event->receiver.translation.event &&
		    !is_in_use(event->receiver.translation.event, i))
			weft_compat_unlist(event->receiver.translation.event);
	}
	weft_sites_connect(provider->name);
	weft_sites_unlock();
	// The provider's code is about to be unmapped, so wait for the threads that are inside it.
	if (weft_readers_await())
		sys_unmap(provider, provider->size);
}
