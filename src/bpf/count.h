/* Emits the code that counts an event, of the type in FRAME_TYPE, and holds the tables that it
 * counts in. */
#pragma once

#include "bpf/generator.h"
#include "rule/formula.h"

/* Then comes each key, in the room that it has for every type. */
struct count_key_head {
	uint16_t type;
	uint16_t bin;
	uint32_t marks; /* a bit for each key that is unavailable */
};

/* In the key of a bin, where the rest is zeros. */
#define COUNT_HAS_NO_KEYS (UINT32_C(1) << 31)

/* Each has a value for each CPU. Descriptors are -1 for those that are not needed. */
struct count_tables {
	const struct counting *counting;
	uint32_t key_sizes[COUNT_KEYS_MAX];
	uint32_t key_size;
	uint32_t cell_size;
	uint32_t type_count;
	int types_fd;
	int rows_fd;
	int bins_fd;
};

void count_tables_init(struct count_tables *tables, const struct counting *counting);
/* For each event that may be counted, before they are created. */
struct error *count_tables_add_event(struct count_tables *tables, const struct kernel_event *event);
struct error *count_tables_create(struct count_tables *tables);
void count_tables_destroy(struct count_tables *tables);

/* With unread, it goes there instead if a formula lacks a field that could not be read. */
void emit_count(struct generator *gen, const struct kernel_event *event, label unread);
