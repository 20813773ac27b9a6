/*
 * Generates the two programs that serve all system calls, at sys_enter and at sys_exit. Each looks
 * the call's number up in a table, whose row has the event's type id and the block of code to run.
 * call_blocks.h emits the blocks.
 */
#pragma once

#include "kernel/attach/kernel_source.h"

/* Queues the programs for the selected sites, as the `attach` of a struct kernel_source. */
struct error *syscalls_attach(struct hooks *hooks, struct event_site *sites, size_t count);
