/*
 * The kernel reader moves the records that eBPF programs write to their per-CPU rings into the
 * kernel's trace. bpf/shared_memory.h has the rings' protocol.
 *
 * A system call's entry may lack fields that only its exit can read. These late fields arrive
 * through the side ring, a BPF ring buffer. The reader stops at the entry's record until they have
 * arrived, unless it has waited too long, or so many records are waiting behind it that the ring or
 * the open chunk could overflow.
 */
#pragma once

#include "kernel/tracer.h"
#include "record/common/drain.h"

struct kernel_reader;

/* Creates a reader, as yet without rings, for a `tracer` that must outlast it. */
struct error *kernel_reader_create(struct recording *recording, const struct tracer *tracer,
				   struct kernel_reader **ret);
/* Does nothing if `reader` is NULL. */
void kernel_reader_destroy(struct kernel_reader *reader);
/* Gives the reader its rings, and adds a stream for each to the kernel's trace. */
void kernel_reader_open(struct kernel_reader *reader);

/* Appends the reader's rings to `rings`. */
void kernel_reader_collect_rings(struct kernel_reader *reader, struct ring_list *rings);
/* Takes the late fields and wake-ups that wait in the side ring. The reader must be open. */
void kernel_reader_read_side_ring(struct kernel_reader *reader);
/* The first step of a drain: lists the rings that hold records, except in a flight recorder. */
void kernel_reader_list_rings(struct kernel_reader *reader, struct drain *drain);
/*
 * The second step of a drain: writes the records that the rings held when they were listed, and the
 * names of threads and code that they refer to. If some records are not ready, it lowers the
 * drain's watermark to a time before them, and asks for another drain soon.
 */
void kernel_reader_drain(struct kernel_reader *reader, struct drain *drain);
/* Writes all that the rings hold, and their latest losses, without waiting for late fields. */
void kernel_reader_flush(struct kernel_reader *reader);
/*
 * Reads the rings' counters of lost events, and counts any rise in the trace. Events that found a
 * ring full are counted here only in a flight recorder, since a ring that is drained reports them
 * in its packets.
 */
void kernel_reader_read_counters(struct kernel_reader *reader);

/* Writes `records`, the state dump that tracer_begin() returned, ahead of the rings' events. */
void kernel_reader_write_first_state(struct kernel_reader *reader, struct text *records);
/*
 * Call this when the state store has a new state dump. It is written to the trace at once, except
 * in a flight recorder, whose snapshots will each contain it.
 */
void kernel_reader_add_dump(struct kernel_reader *reader);

/* Writes the rings' copies, and the state store's state dump, to the open snapshot. */
void kernel_reader_write_copies(struct kernel_reader *reader);
