/*
 * The source of the kernel's events. It has a tracer attach eBPF programs for the recorder's rules,
 * switches them on and off, and has a kernel reader drain the rings that they write to.
 */
#pragma once

#include "record/common/source.h"

extern const struct source_ops bpf_source_ops;
