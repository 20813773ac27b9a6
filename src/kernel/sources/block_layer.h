/*
 * Gives the block layer's events the form that LTTng gives them, which Trace Compass's analysis of
 * disks needs.
 */
#pragma once

#include "bpf/field_fetch.h"
#include "kernel/attach/tracefs.h"

/*
 * If `format` is the field rwbs, in which the kernel spells a request's kind in letters, adds the
 * field to `event` as LTTng's integer of flags and returns true.
 */
bool block_add_request_flags(const struct format_field *format, struct kernel_event *event);

/* Adds the fields of lttng_statedump_block_device to `event`. */
void block_describe_device(struct kernel_event *event);
/*
 * Appends to `records` a record of lttng_statedump_block_device for each disk and partition. `type`
 * is that event's type id, and `fields_at` is the offset in bytes of the first field in a record.
 */
void block_dump_devices(uint16_t type, size_t fields_at, struct text *records);
