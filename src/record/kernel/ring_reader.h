/* The kernel's part of a session: its programs, and their rings drained into a trace. */
#pragma once

#include "kernel/tracer.h"
#include "record/common/drain.h"
#include "rule/count_sample.h"

struct kernel_reader;

/* Nothing is written until it begins. By then the recording needs its output. */
struct error *kernel_reader_create(struct recording *recording,
				   const struct tracer_options *options,
				   struct kernel_reader **ret);
void kernel_reader_destroy(struct kernel_reader *reader);

/* As tracer_begin(). The state goes into the trace. It may add to what poll_fd waits for. */
struct error *kernel_reader_begin(struct kernel_reader *reader, pid_t command, int poll_fd,
				  struct scope_gate *gate);

/* Readable when a ring has filled some packets. */
int kernel_reader_fd(const struct kernel_reader *reader);

/* The first step of a drain: adds the rings that hold records to it. */
void kernel_reader_list_rings(struct kernel_reader *reader, struct drain *drain);
/*
 * The second step: writes the records that the rings held at the first step. Only a thorough drain
 * also takes the packets that are not yet full. Returns how soon it wants another drain, in
 * nanoseconds, or UINT64_MAX. It lowers `settled` to a time before any event that it has left.
 */
uint64_t kernel_reader_drain(struct kernel_reader *reader, struct drain *drain, uint64_t *settled);

void kernel_reader_switch(struct kernel_reader *reader, bool on);
/* Switches a new one on and an old one off, so that each event goes to one of them. */
void kernel_reader_take_over(struct kernel_reader *reader, struct kernel_reader *old);
void kernel_reader_read_counts(const struct kernel_reader *reader, struct count_visitor *visitor);

/* For a snapshot, as for an application's inlet. */
void kernel_reader_copy_rings(struct kernel_reader *reader, uint64_t size);
void kernel_reader_write_copies(struct kernel_reader *reader);
void kernel_reader_forget(struct kernel_reader *reader);

/* Moves all to the trace, without waiting for the exits of calls. */
void kernel_reader_flush(struct kernel_reader *reader);
/* Adds the state of processes to the trace, or to the snapshots to come. */
struct error *kernel_reader_dump_state(struct kernel_reader *reader);
void kernel_reader_measure(const struct kernel_reader *reader, struct ring_usage *usage);

/* The end, in this order. */
void kernel_reader_close(struct kernel_reader *reader);
void kernel_reader_finish(struct kernel_reader *reader);

/* The hooks that will each take a while to detach. */
size_t kernel_reader_count_slow(const struct kernel_reader *reader);

/* Whether its events have addresses in processes' code, whose mappings it then follows. */
bool kernel_reader_names_code(const struct kernel_reader *reader);

uint64_t kernel_reader_keep_state(struct kernel_reader *reader);
