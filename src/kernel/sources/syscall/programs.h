/* The programs for system calls. */
#pragma once

#include "kernel/attach/kernel_source.h"

struct error *syscalls_attach(struct hooks *hooks, struct event_site *sites, size_t count);
