/*
 * A context is a fact that any event can carry besides its own fields, such as the id of the
 * process that emitted it. libweft, the kernel tracer and the readers share this one table of
 * contexts.
 */
#pragma once

#include "runtime/event/field_type.h"

/*
 * Recorders publish sets of contexts, so these numbers never change. Applications can provide the
 * contexts before APPLICATION_CONTEXTS, and only the kernel provides the rest.
 */
enum context {
	CONTEXT_VPID,
	CONTEXT_VTID,
	CONTEXT_PROCNAME,
	CONTEXT_CPU,
	CONTEXT_PTHREAD_ID,
	CONTEXT_IP,
	CONTEXT_VUID,
	CONTEXT_VEUID,
	CONTEXT_VSUID,
	CONTEXT_VGID,
	CONTEXT_VEGID,
	CONTEXT_VSGID,
	CONTEXT_CGROUP_NS,
	CONTEXT_IPC_NS,
	CONTEXT_MNT_NS,
	CONTEXT_NET_NS,
	CONTEXT_PID_NS,
	CONTEXT_TIME_NS,
	CONTEXT_USER_NS,
	CONTEXT_UTS_NS,
	APPLICATION_CONTEXTS,
	CONTEXT_PID = APPLICATION_CONTEXTS,
	CONTEXT_TID,
	CONTEXT_PPID,
	CONTEXT_VPPID,
	CONTEXT_PRIO,
	CONTEXT_NICE,
	CONTEXT_HOSTNAME,
	CONTEXT_INTERRUPTIBLE,
	CONTEXT_PREEMPTIBLE,
	CONTEXT_NEED_RESCHEDULE,
	CONTEXT_MIGRATABLE,
	CONTEXT_UID,
	CONTEXT_EUID,
	CONTEXT_SUID,
	CONTEXT_GID,
	CONTEXT_EGID,
	CONTEXT_SGID,
	CONTEXT_COUNT
};

struct context_info {
	char name[16];
	struct field_type type;
};

extern const struct context_info context_table[CONTEXT_COUNT];

/*
 * The most perf counters that a recorder adds to application events as contexts. Kernel events have
 * a separate limit of the same number.
 */
enum { CONTEXT_COUNTERS_MAX = 4 };

/* A set of contexts has one bit for each. Records hold contexts in the order of enum context. */
#define CONTEXT_BIT(context) (UINT64_C(1) << (context))
#define CONTEXTS_DEFAULT (CONTEXT_BIT(CONTEXT_VPID) | CONTEXT_BIT(CONTEXT_VTID))
#define CONTEXTS_OF_APPLICATIONS (CONTEXT_BIT(APPLICATION_CONTEXTS) - 1)
#define CONTEXTS_OF_KERNEL \
	(CONTEXT_BIT(CONTEXT_COUNT) - 1 - CONTEXT_BIT(CONTEXT_PTHREAD_ID) - CONTEXT_BIT(CONTEXT_IP))
/* The user ids, group ids and namespaces, which an application needs system calls to learn. */
#define CONTEXTS_OF_IDENTITY (CONTEXT_BIT(APPLICATION_CONTEXTS) - CONTEXT_BIT(CONTEXT_VUID))

/* Removes the first context from `*set`, which must not be empty, and returns that context. */
static inline enum context contexts_take(uint64_t *set)
{
	enum context first = __builtin_ctzll(*set);
	*set &= *set - 1;
	return first;
}
