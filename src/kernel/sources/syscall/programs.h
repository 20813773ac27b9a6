/* The programs for system calls. */
#pragma once

#include "kernel/attach/event_site.h"

struct error *syscalls_attach(struct hooks *hooks, struct event_site *sites, size_t count);
