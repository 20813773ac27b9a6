/*
 * Emits the code that writes an event to the current CPU's ring, by the protocol in
 * shared_memory.h. All of that code needs the registers TASK and AREA to be set, and the event's
 * type id in the frame slot FRAME_TYPE. generator.h describes the registers and the slots.
 *
 * A record of fixed size is reserved first and filled in place. Any other is staged: it is built in
 * the scratch buffer, and copied to the ring once its size is known.
 */
#pragma once

#include "bpf/generator.h"

/*
 * Writes the event to the ring, or adds it to the counts if the recorder counts. An event that does
 * not fit is counted as lost. The generated code overwrites the register RECORD.
 */
void emit_record(struct generator *gen, const struct kernel_event *event);

/* Returns whether the event's records have a fixed size, and so can be filled in place. */
bool record_is_fixed(const struct generator *gen, const struct kernel_event *event);

/*
 * Builds the event's record in the scratch buffer, which must have been claimed. Points RECORD to
 * the record, stores its size in bytes in FRAME_SIZE, and leaves the contexts to emit_contexts().
 * With `is_for_ring`, the record gets its stacks and must fit in a packet. If it is too large, the
 * code counts the event as lost and exits.
 */
void emit_stage_record(struct generator *gen, const struct kernel_event *event, bool is_for_ring);
/* Stores the thread's ids and name, the contexts and the perf counters in the record at RECORD. */
void emit_contexts(struct generator *gen);
/*
 * Copies the staged record to the ring, and puts its record id in R0. If it cannot reserve space,
 * it counts the event as lost and jumps to `lost`.
 */
void emit_send_staged(struct generator *gen, label lost);

/*
 * Sends the recorder the late fields of the record whose id is in R0: the fields of a system call's
 * entry, as read again at its exit. With `is_staged`, the message is the staged record, which needs
 * no contexts. Otherwise the message says that the filter has rejected the event.
 */
void emit_late_fields(struct generator *gen, bool is_staged);

/*
 * Changes FRAME_TYPE from the type id of a call's entry event to that of the same call's event for
 * `phase`, such as its exit.
 */
void emit_advance_type(struct assembly *code, enum phase phase);
