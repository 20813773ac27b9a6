/* Reads the table of counts in an application buffer. The table may hold anything at all. */
#pragma once

#include "record/user/app_types.h"
#include "rule/count_sample.h"
#include "runtime/shm/buffer.h"

/*
 * Passes the buffer's totals since the start of counting to `visitor`. The visitor is given each
 * registered event type, even if none of its events was counted.
 */
void buffer_read_counts(const struct buffer *buffer, const struct buffer_geometry *geometry,
			struct app_types *types, const struct count_spec *counting,
			struct count_visitor *visitor);
