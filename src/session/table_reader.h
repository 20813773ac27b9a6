/* Reads what applications have counted in a buffer. It may hold anything at all. */
#pragma once

#include "expr/count_sample.h"
#include "session/types.h"
#include "shm/buffer.h"

/* All since the start. Each type that was reached has a sample, even if nothing was counted. */
void table_read(const struct buffer *buffer, const struct geometry *geometry,
		struct app_types *types, const struct counting *counting,
		struct count_visitor *visitor);
