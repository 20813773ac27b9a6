/*
 * Connects tracepoints to probes. Either may come first, and go first. This library needs no other
 * part of weft, so a program whose providers are never loaded gets no thread.
 */
#pragma once

#include "compat/ust_abi.h"

struct hook {
	const char *provider;
	const char *name;
	const char *signature;
	struct ust_probe probes[2];
	bool is_on;
	bool is_from_provider;	    /* a tracepoint takes only one of those: */
	const void *module_address; /* that whose description lies nearest to it */
	struct hook *next;
};

/* It is held across fork(), and around the rest. */
exported void weft_sites_lock(void);
exported void weft_sites_unlock(void);

/* The hooks stay where they are until they are removed, and then until weft_readers_await(). */
exported void weft_sites_add_hook(struct hook *hook);
exported void weft_sites_remove_hook(struct hook *hook);
/* After those, for a provider's tracepoints. */
exported void weft_sites_connect(const char *provider);
/* After is_on has changed. */
exported void weft_sites_update(void);
/* It is called, without the lock, whenever a module with tracepoints has been loaded. */
exported void weft_sites_on_module(void (*callback)(void));
