/* A buffer that the recorder has adopted. It trusts nothing that it reads there. */
#pragma once

#include "record/common/drain.h"
#include "rule/count_sample.h"

struct buffer_reader;

/* Takes the descriptor of a complete buffer file. */
struct error *buffer_reader_create(struct recording *recording, int fd, uid_t uid,
				   enum buffer_mode mode, struct buffer_reader **ret);
void buffer_reader_destroy(struct buffer_reader *reader);
/* Whether its file has lost its name. */
bool buffer_reader_is_removed(const struct buffer_reader *reader);
/* Takes a bool, and sets it unless it is certain that no other process has the buffer mapped. */
void buffer_reader_note_use(struct buffer_reader *reader, void *is_used);

/* The first step of a drain: adds the rings that hold records to a struct drain. */
void buffer_reader_list_rings(struct buffer_reader *reader, void *drain);
/*
 * The second step: writes the records that the rings held at the first step. Only a thorough drain
 * also takes the packets that are not yet full.
 */
void buffer_reader_drain(struct buffer_reader *reader, struct drain *drain);

/* For a snapshot: first every inlet copies, which is quick, and then each writes its copies. */
void buffer_reader_copy_rings(struct buffer_reader *reader, void *size);
void buffer_reader_write_copies(struct buffer_reader *reader, void *unused);
/* As a thorough drain, with the losses since the last event. */
void buffer_reader_flush(struct buffer_reader *reader, void *unused);
/* What was drained is not needed again, and nor is what the rings keep. */
void buffer_reader_forget(struct buffer_reader *reader, void *unused);
/* Takes a struct ring_usage. */
void buffer_reader_measure(struct buffer_reader *reader, void *argument);
/* Once it is closed, writes what a killed recorder had not. Takes a map of the last trailer that
 * that wrote for each ring. */
void buffer_reader_recover(struct buffer_reader *reader, void *written);

/* Looks for threads' new names. Takes a bool, and sets it if the buffer has had events lately. */
void buffer_reader_poll_names(struct buffer_reader *reader, void *is_active);

/* Has the next sweep keep the names and mappings to which a flight recorder's rings refer. */
void buffer_reader_keep_state(struct buffer_reader *reader, void *unused);
/* Takes a struct count_visitor. */
void buffer_reader_read_counts(struct buffer_reader *reader, void *visitor);

/* The end, in this order. Between the two, every CPU must have run something else. */
void buffer_reader_close(struct buffer_reader *reader);
/* Drains what is left. If no sequence can be in progress, it also frees the buffer's memory. */
void buffer_reader_finish(struct buffer_reader *reader, bool cpus_visited);
