/*
 * Reads all the CTF traces in some directories as one, in time order. An event that several of them
 * have, as snapshots do, comes once.
 */
#pragma once

#include "ctf/read/decoder.h"
#include "ctf/sidecar/code_names.h"
#include "ctf/sidecar/thread_names.h"

struct reader;

/* on_damage may be NULL. */
struct reader *reader_create(damage_handler *on_damage, void *argument);
void reader_destroy(struct reader *reader);
/* Is told now and then how much has been read, from 0 to 1, with on_damage's argument. */
typedef void progress_handler(void *argument, double share);
void reader_show_progress(struct reader *reader, progress_handler *on_progress);
/* Adds the traces in and below a directory. All must be added before the first event is read. */
struct error *reader_add(struct reader *reader, const char *directory);

/* Whether a recorder has not written its closing account. */
bool reader_is_unfinished(const struct reader *reader);
/* So far. */
bool reader_is_damaged(const struct reader *reader);
/* Whether weft wrote any of the traces. */
bool reader_has_wefts(const struct reader *reader);
/* Of all its recordings together. */
const struct pauses *reader_pauses(const struct reader *reader);
/* Of those that traced the kernel, and so what the scheduler did. */
const struct pauses *reader_kernel_pauses(const struct reader *reader);
/* Whether a file at this path would lie among a trace's streams. */
bool reader_has_directory_of(const struct reader *reader, const char *path);

/* Indexed by an event's type_index. */
const struct event_type *const *reader_types(const struct reader *reader, size_t *ret_count);

/* The next event or loss, which holds until the next call. NULL at the end. */
const struct event *reader_next(struct reader *reader);
/* Passes over most that comes before a time since 1970, without decoding it. The latest event no
 * longer holds. */
void reader_skip(struct reader *reader, int64_t wall_time);
/* NULL if it is not known. */
const struct thread_name *reader_thread(const struct reader *reader, const struct event *event);

/* Of an address in an event. NULL if it is not known. */
const struct code_name *reader_code_name(const struct reader *reader, const struct event *event,
					 uint64_t address);

/* Another reader of the same traces, from their start, which keeps damage to itself. */
struct reader *reader_again(const struct reader *reader);

/* The directory in the current one that holds the newest trace, for the caller to free, or NULL. */
char *reader_find_newest(void);
