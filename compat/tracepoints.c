/* Keeps the lists of modules and hooks, and implements the API of liblttng-ust-tracepoint. */
#include "compat/tracepoints.h"

#include <pthread.h>
#include <string.h>

#include "compat/rcu.h"
#include "runtime/libweft/arena.h"
#include "runtime/shm/raw_syscalls.h"

enum { BUCKETS = 1024, LOCK_WAIT_NS = 1000000000 };
enum { FREE, HELD, AWAITED };

struct module {
	struct ust_tracepoint *const *tracepoints;
	int count; /* 0 once the module has been unloaded */
	struct module *next;
};

static struct module *modules;
static void (*on_module)(void);
static struct hook *buckets[BUCKETS];
/* This is a futex and not a mutex, since --preload pthread would record a mutex. */
static _Atomic uint32_t lock;

void weft_sites_lock(void)
{
	int saved = errno;
	if (!atomic_compare_exchange_strong(&lock, &(uint32_t){ FREE }, HELD))
		while (atomic_exchange(&lock, AWAITED) != FREE)
			sys_futex_wait(&lock, AWAITED, LOCK_WAIT_NS);
	errno = saved;
}

void weft_sites_unlock(void)
{
	if (atomic_exchange(&lock, FREE) == AWAITED)
		sys_futex_wake(&lock);
}

__attribute__((constructor)) static void tracepoints_load(void)
{
	pthread_atfork(weft_sites_lock, weft_sites_unlock, weft_sites_unlock);
}

static struct hook **bucket_of(const char *name)
{
	size_t hash = 0;
	while (*name)
		hash = 31 * hash + (unsigned char)*name++;
	return &buckets[hash % BUCKETS];
}

void weft_sites_add_hook(struct hook *hook)
{
	// The entry that ends the list points back to the hook, for update().
	hook->probes[1] = (struct ust_probe){ NULL, hook };
	hook->next = *bucket_of(hook->name);
	*bucket_of(hook->name) = hook;
}

void weft_sites_remove_hook(struct hook *hook)
{
	struct hook **link = bucket_of(hook->name);
	while (*link != hook)
		link = &(*link)->next;
	*link = hook->next;
}

static bool fits(const struct hook *hook, const struct ust_tracepoint *tracepoint)
{
	return strcmp(hook->name, tracepoint->name) == 0 &&
	       strcmp(hook->provider, tracepoint->provider) == 0 &&
	       strcmp(hook->signature, tracepoint->signature) == 0;
}

static uintptr_t distance(const struct hook *hook, const struct ust_tracepoint *tracepoint)
{
	uintptr_t a = (uintptr_t)hook->module_address, b = (uintptr_t)tracepoint->signature;
	return a > b ? a - b : b - a;
}

static void update(struct ust_tracepoint *tracepoint)
{
	const struct ust_probe *probes = tracepoint->probes;
	int state = probes && (probes[1].function || ((const struct hook *)probes[1].data)->is_on);
	if (tracepoint->state != state)
		tracepoint->state = state;
}

/*
 * Sets a tracepoint's list of probes. A list is allocated only if the program has registered probes
 * of its own, which is rare, so lists are never freed.
 */
static void connect(struct ust_tracepoint *tracepoint)
{
	const struct hook *chosen = NULL, *own = NULL;
	size_t count = 0;
	for (const struct hook *hook = *bucket_of(tracepoint->name); hook; hook = hook->next) {
		if (!fits(hook, tracepoint))
			continue;
		count += !hook->is_from_provider;
		if (!hook->is_from_provider)
			own = hook;
		else if (!chosen || distance(hook, tracepoint) < distance(chosen, tracepoint))
			chosen = hook;
	}
	struct ust_probe *list =
		count + !!chosen > 1 ? arena_allocate((count + 2) * sizeof(*list)) : NULL;
	for (const struct hook *hook = *bucket_of(tracepoint->name); list && hook;
	     hook = hook->next)
		if (!hook->is_from_provider && fits(hook, tracepoint))
			list[!!chosen + --count] = *hook->probes;
	if (list && chosen)
		*list = *chosen->probes;
	tracepoint->probes = list ? list : own ? own->probes : chosen ? chosen->probes : NULL;
	update(tracepoint);
}

/* A linker may pad a module's list of tracepoints with NULLs. */
static bool is_usable(const struct ust_tracepoint *tracepoint)
{
	return tracepoint && tracepoint->size >= sizeof(*tracepoint);
}

/* Reconnects the tracepoints of `provider` or, if that is NULL, updates the flags of all. */
static void visit_tracepoints(const char *provider)
{
	for (const struct module *module = modules; module; module = module->next) {
		for (int i = 0; i < module->count; i++) {
			struct ust_tracepoint *tracepoint = module->tracepoints[i];
			if (is_usable(tracepoint) && !provider)
				update(tracepoint);
			else if (is_usable(tracepoint) &&
				 strcmp(tracepoint->provider, provider) == 0)
				connect(tracepoint);
		}
	}
}

void weft_sites_connect(const char *provider)
{
	visit_tracepoints(provider);
}

void weft_sites_on_module(void (*callback)(void))
{
	on_module = callback;
}

void weft_sites_update(void)
{
	visit_tracepoints(NULL);
}

exported int lttng_ust_tracepoint_module_register(struct ust_tracepoint *const *tracepoints,
						  int count);
exported int lttng_ust_tracepoint_module_unregister(struct ust_tracepoint *const *tracepoints);
exported int lttng_ust_tracepoint_provider_register(const char *provider, const char *name,
						    void (*function)(void), void *data,
						    const char *signature);
exported int lttng_ust_tracepoint_provider_unregister(const char *provider, const char *name,
						      void (*function)(void), void *data);
exported void lttng_ust_tp_rcu_read_lock(void), lttng_ust_tp_rcu_read_unlock(void);
exported void *lttng_ust_tp_rcu_dereference_sym(void *pointer);

int lttng_ust_tracepoint_module_register(struct ust_tracepoint *const *tracepoints, int count)
{
	weft_sites_lock();
	struct module *module = modules;
	while (module && module->count)
		module = module->next;
	if (!module && (module = arena_allocate(sizeof(*module)))) {
		module->next = modules;
		modules = module;
	}
	if (module)
		*module = (struct module){ tracepoints, count, module->next };
	for (int i = 0; module && i < count; i++)
		if (is_usable(tracepoints[i]))
			connect(tracepoints[i]);
	void (*callback)(void) = on_module;
	weft_sites_unlock();
	if (callback)
		callback();
	return module ? 0 : -ENOMEM;
}

int lttng_ust_tracepoint_module_unregister(struct ust_tracepoint *const *tracepoints)
{
	weft_sites_lock();
	for (struct module *module = modules; module; module = module->next) {
		// The module's code may still run, and we will not be told when its probes go.
		for (; module->tracepoints == tracepoints && module->count; module->count--) {
			struct ust_tracepoint *tracepoint = tracepoints[module->count - 1];
			if (is_usable(tracepoint)) {
				tracepoint->probes = NULL;
				update(tracepoint);
			}
		}
	}
	weft_sites_unlock();
	return 0;
}

int lttng_ust_tracepoint_provider_register(const char *provider, const char *name,
					   void (*function)(void), void *data,
					   const char *signature)
{
	struct hook *hook = arena_allocate(sizeof(*hook));
	if (!hook || !(hook->provider = arena_copy_text(provider)) ||
	    !(hook->name = arena_copy_text(name)) ||
	    !(hook->signature = arena_copy_text(signature)))
		return -ENOMEM;
	*hook->probes = (struct ust_probe){ function, data };
	hook->is_on = true;
	weft_sites_lock();
	weft_sites_add_hook(hook);
	weft_sites_connect(provider);
	weft_sites_unlock();
	return 0;
}

int lttng_ust_tracepoint_provider_unregister(const char *provider, const char *name,
					     void (*function)(void), void *data)
{
	weft_sites_lock();
	struct hook *hook = *bucket_of(name);
	while (hook && (hook->probes->function != function || hook->probes->data != data ||
			strcmp(hook->name, name) != 0 || strcmp(hook->provider, provider) != 0))
		hook = hook->next;
	if (hook) {
		weft_sites_remove_hook(hook);
		weft_sites_connect(provider);
	}
	weft_sites_unlock();
	weft_readers_await();
	return hook ? 0 : -ENOENT;
}

void lttng_ust_tp_rcu_read_lock(void)
{
	reader_enter();
}

void lttng_ust_tp_rcu_read_unlock(void)
{
	reader_leave();
}

void *lttng_ust_tp_rcu_dereference_sym(void *pointer)
{
	return pointer;
}

/*
 * When this returns 0, a module's destructor keeps its pointers to this library, which other
 * threads may be using.
 */
NO_OP_STUB(lttng_ust_tp_get_destructors_state);
NO_OP_STUB(lttng_ust_tp_disable_destructors);
