/* Emits the code that writes an event, of the type in FRAME_TYPE. shared_memory.h has the protocol.
 */
#pragma once

#include "bpf/generator.h"

/* To the ring or the count, or counted as lost. One of a fixed size is written in place. */
void emit_record(struct generator *gen, const struct kernel_event *event);

bool record_is_fixed(const struct generator *gen, const struct kernel_event *event);

/* The same in three steps, after emit_claim_scratch(). Between them RECORD is the one there. */
void emit_stage_record(struct generator *gen, const struct kernel_event *event, bool is_for_ring);
void emit_contexts(struct generator *gen);
/* Leaves the record's ticket in R0. */
void emit_send_staged(struct generator *gen, label lost);

/* Sends the staged record, which needs no contexts, or with none the news that there is none, for
 * the ticket in R0. */
void emit_late_fields(struct generator *gen, bool is_staged);

/* From the type of a pair's entry, in the frame, to that of another half. */
void emit_advance_type(struct assembly *code, enum phase phase);
