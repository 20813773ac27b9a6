/* A buffer that the recorder has adopted. It trusts nothing that it reads there. */
#pragma once

#include "record/common/drain.h"
#include "rule/count_sample.h"

struct inlet;

/* Takes the descriptor of a complete buffer file. */
struct error *inlet_create(struct recording *recording, int fd, uid_t uid, enum buffer_mode mode,
			   struct inlet **ret);
void inlet_destroy(struct inlet *inlet);
/* Whether its file has lost its name. */
bool inlet_is_removed(const struct inlet *inlet);
/* Takes a bool, and sets it unless it is certain that no other process has the buffer mapped. */
void inlet_note_use(struct inlet *inlet, void *is_used);

/* The first step of a drain: adds the rings that hold records to a struct drain. */
void inlet_list_rings(struct inlet *inlet, void *drain);
/*
 * The second step: writes the records that the rings held at the first step. Only a thorough drain
 * also takes the packets that are not yet full.
 */
void inlet_drain(struct inlet *inlet, struct drain *drain);

/* For a snapshot: first every inlet copies, which is quick, and then each writes its copies. */
void inlet_copy_rings(struct inlet *inlet, void *size);
void inlet_write_copies(struct inlet *inlet, void *unused);
/* As a thorough drain, with the losses since the last event. */
void inlet_flush(struct inlet *inlet, void *unused);
/* What was drained is not needed again, and nor is what the rings keep. */
void inlet_forget(struct inlet *inlet, void *unused);
/* Takes a struct usage_of_rings. */
void inlet_measure(struct inlet *inlet, void *argument);
/* Once it is closed, writes what a killed recorder had not. Takes a map of the last trailer that
 * that wrote for each ring. */
void inlet_recover(struct inlet *inlet, void *written);
/* These two are thread_store_find_ended() and thread_store_sweep() for its threads. */
size_t inlet_find_ended(struct inlet *inlet, bool checks_zombies);
size_t inlet_sweep_threads(struct inlet *inlet, uint64_t horizon);
/* Looks for threads' new names. Takes a bool, and sets it if the buffer has had events lately. */
void inlet_poll_names(struct inlet *inlet, void *is_active);
/* Has the trace say which of its threads have ended, so that none of those seems to be stuck. */
void inlet_note_ended(struct inlet *inlet, void *unused);
/* Has the next sweep keep the names and mappings to which a flight recorder's rings refer. */
void inlet_keep_state(struct inlet *inlet, void *unused);
/* Takes a struct count_visitor. */
void inlet_read_counts(struct inlet *inlet, void *visitor);

/* The end, in this order. Between the two, every CPU must have run something else. */
void inlet_close(struct inlet *inlet);
/* Drains what is left. If no sequence can be in progress, it also frees the buffer's memory. */
void inlet_finish(struct inlet *inlet, bool cpus_visited);
