/* Decides whether this process is in a recorder's scope: the set of processes that it traces. */
#pragma once

#include "runtime/libweft/own_namespaces.h"
#include "runtime/shm/control_page.h"

/* SCOPE_UNKNOWN means that the process could not read /proc, or lacked descriptors or memory. */
enum scope_verdict { OUT_OF_SCOPE, IN_SCOPE, SCOPE_UNKNOWN };

/*
 * Tests this process against the scope in a recorder's published description. If the recorder
 * rewrites `desc` meanwhile, the result is meaningless, but nothing outside `desc` is read.
 */
enum scope_verdict scope_check_self(const struct recorder_desc *desc, struct own_namespaces *own);
