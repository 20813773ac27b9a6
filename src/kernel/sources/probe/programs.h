/*
 * Generates the programs for kprobes, uprobes and USDT markers. One program serves many attach
 * points: it tests the scope, and then jumps to the block that the attach point's cookie names.
 * Equal blocks are shared, so a thousand probes can be one program to load.
 */
#pragma once

#include "kernel/attach/kernel_source.h"

/*
 * Queues the programs for the selected sites, as the `attach` of a struct kernel_source. The fexit
 * programs for kernel functions are attached at once.
 */
struct error *probes_attach(struct hooks *hooks, struct event_site *sites, size_t count);
