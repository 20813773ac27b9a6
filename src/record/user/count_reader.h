/* Reads what applications have counted in a buffer. It may hold anything at all. */
#pragma once

#include "record/user/app_types.h"
#include "rule/count_sample.h"
#include "runtime/shm/buffer.h"

/* All since the start. Each type that was reached has a sample, even if nothing was counted. */
void buffer_read_counts(const struct buffer *buffer, const struct geometry *geometry,
			struct app_types *types, const struct counting *counting,
			struct count_visitor *visitor);
