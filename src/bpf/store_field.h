/* Emits the code that stores one field. */
#pragma once

#include "bpf/generator.h"

enum {
	STAGED_RECORD_AT = offsetof(struct scratch, bytes),
	/* So that the verifier knows nothing of it, the size so far is where the time will be. */
	STAGED_SIZE_AT = offsetof(struct kernel_record, time),
};

void emit_store_field(struct generator *gen, const struct field_fetch *field_fetch, int at,
		      uint32_t unread_bit, label too_large);
