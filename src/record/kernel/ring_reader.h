/* The kernel's part of a session: its programs, and their rings drained into a trace. */
#pragma once

#include "kernel/tracer.h"
#include "record/common/drain.h"
#include "rule/count_sample.h"

struct kernel_inlet;

/* Nothing is written until it begins. By then the recording needs its output. */
struct error *kernel_inlet_create(struct recording *recording, const struct tracer_options *options,
				  struct kernel_inlet **ret);
void kernel_inlet_destroy(struct kernel_inlet *inlet);

/* As tracer_begin(). The state goes into the trace. It may add to what poll_fd waits for. */
struct error *kernel_inlet_begin(struct kernel_inlet *inlet, pid_t command, int poll_fd,
				 struct gate *gate);

/* Readable when a ring has filled some packets. */
int kernel_inlet_fd(const struct kernel_inlet *inlet);

/* The first step of a drain: adds the rings that hold records to it. */
void kernel_inlet_list_rings(struct kernel_inlet *inlet, struct drain *drain);
/*
 * The second step: writes the records that the rings held at the first step. Only a thorough drain
 * also takes the packets that are not yet full. Returns how soon it wants another drain, in
 * nanoseconds, or UINT64_MAX. It lowers `settled` to a time before any event that it has left.
 */
uint64_t kernel_inlet_drain(struct kernel_inlet *inlet, struct drain *drain, uint64_t *settled);

void kernel_inlet_switch(struct kernel_inlet *inlet, bool on);
/* Switches a new one on and an old one off, so that each event goes to one of them. */
void kernel_inlet_take_over(struct kernel_inlet *inlet, struct kernel_inlet *old);
void kernel_inlet_read_counts(const struct kernel_inlet *inlet, struct count_visitor *visitor);

/* For a snapshot, as for an application's inlet. */
void kernel_inlet_copy_rings(struct kernel_inlet *inlet, uint64_t size);
void kernel_inlet_write_copies(struct kernel_inlet *inlet);
void kernel_inlet_forget(struct kernel_inlet *inlet);

/* Moves all to the trace, without waiting for the exits of calls. */
void kernel_inlet_flush(struct kernel_inlet *inlet);
/* Adds the state of processes to the trace, or to the snapshots to come. */
struct error *kernel_inlet_dump_state(struct kernel_inlet *inlet);
void kernel_inlet_measure(const struct kernel_inlet *inlet, struct usage_of_rings *usage);

/* The end, in this order. */
void kernel_inlet_close(struct kernel_inlet *inlet);
void kernel_inlet_finish(struct kernel_inlet *inlet);

/* The hooks that will each take a while to detach. */
size_t kernel_inlet_count_slow(const struct kernel_inlet *inlet);

/* Whether its events have addresses in processes' code, whose mappings it then follows. */
bool kernel_inlet_names_code(const struct kernel_inlet *inlet);
