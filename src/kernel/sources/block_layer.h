/* The block layer in LTTng's form, which Trace Compass's analysis of disks needs. */
#pragma once

#include "bpf/field_fetch.h"
#include "kernel/attach/tracefs.h"

/* If the field holds the kernel's letters for a request's kind, adds it as LTTng's integer. */
bool block_add_request_flags(const struct format_field *format, struct kernel_event *event);

/* Adds the fields of lttng_statedump_block_device. */
void block_describe_device(struct kernel_event *event);
/* Appends a record of that event for each disk and partition. Its fields begin at fields_at. */
void block_dump_devices(uint16_t type, size_t fields_at, struct text *records);
