/*
 * liblttng-ust-tracepoint: connects a program's LTTng tracepoints to the probes that are registered
 * for them. A tracepoint or its probe may be loaded first, and either may be unloaded first. This
 * library does not need libweft-compat.so, so a program whose providers are never loaded gets no
 * watcher thread.
 */
#pragma once

#include "compat/ust_abi.h"

/* A probe that is registered for every tracepoint with this provider, name and signature. */
struct hook {
	const char *provider;
	const char *name;
	const char *signature;
	/*
	 * A list of one probe. In the second element, which ends the list, `data` points back to
	 * this hook.
	 */
	struct ust_probe probes[2];
	bool is_on; /* whether the hook's tracepoints must be enabled */
	/* Set for a provider's hook, and clear for a probe that the program registered itself. */
	bool is_from_provider;
	/*
	 * An address in the provider's module. A tracepoint is connected to only one provider's
	 * hook: the one whose address is nearest to the tracepoint's own module.
	 */
	const void *module_address;
	struct hook *next; /* the next hook in the same hash bucket */
};

/* Takes the lock that every function below needs. The lock is also held across fork(). */
exported void weft_sites_lock(void);
exported void weft_sites_unlock(void);

/*
 * Registers `hook`. It must stay in place until it has been removed, and after that until
 * weft_readers_await() has succeeded.
 */
exported void weft_sites_add_hook(struct hook *hook);
exported void weft_sites_remove_hook(struct hook *hook);
/* Reconnects all tracepoints of `provider`. Call this after adding or removing its hooks. */
exported void weft_sites_connect(const char *provider);
/* Enables or disables every tracepoint according to its hooks. Call this after changing `is_on`. */
exported void weft_sites_update(void);
/* Sets a `callback` that runs, without the lock, whenever a module with tracepoints is loaded. */
exported void weft_sites_on_module(void (*callback)(void));
