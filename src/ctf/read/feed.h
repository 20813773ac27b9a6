/* Has a reader take a trace as it is written, from memory. Such a reader has no directories. */
#pragma once

#include "base/units.h"
#include "ctf/read/reader.h"
#include "sink/spool.h"

/* The argument is the reader. A file's dir_fd is any number that tells its trace from the others.
 */
spool_sink reader_feed;

/* As reader_next(), of those events that it has been fed, up to a time. */
const struct event *reader_next_fed(struct reader *reader, uint64_t until);
/* After that has given NULL: whether any are left, of later times. */
bool reader_holds_events(const struct reader *reader);

/*
 * Keeps its memory flat, if it is called this often. A thread's names go between one and two such
 * times after its end.
 */
#define NAMES_PATIENCE (10 * NS_PER_S)
void reader_forget_names(struct reader *reader, const struct liveness *liveness);
