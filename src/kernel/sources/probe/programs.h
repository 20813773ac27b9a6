/*
 * Generates the programs for kprobes, uprobes and USDT markers. One program serves many attach
 * points: it tests the scope, and then jumps to the block of code that is named by the cookie, a
 * number that the kernel passes for each attach point. Equal blocks are shared, so a thousand
 * probes can be one program to load.
 */
#pragma once

#include "kernel/attach/kernel_source.h"

/*
 * Queues the programs for the selected sites, as the `attach` of a struct kernel_source. The fexit
 * programs, which follow the returns of kernel functions, are not queued but attached here.
 */
struct error *probes_attach(struct hooks *hooks, struct event_site *sites, size_t count);
