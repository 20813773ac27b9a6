/*
 * One run directory, in which a recorder holds a slot of the control page and publishes its
 * description there: the rules, scope and buffer sizes that applications need. An ordinary user's
 * recorder reads the buffers in that user's directory alone, and root's recorder reads those in
 * every user's directory.
 */
#pragma once

#include "record/common/recording.h"
#include "target/id_map.h"

struct rundir;

/*
 * Claims a slot in the run directory at `run_fd`, and takes over that descriptor even on failure.
 * Nothing is published yet. `geometry` is the layout of the recorder's buffers, and must outlast
 * the result. `ids` translates between the recorder's user ids and those of the processes that use
 * the directory, which may be in a container.
 */
struct error *rundir_create(struct recording *recording, const struct buffer_geometry *geometry,
			    int run_fd, const struct id_map *ids, struct rundir **ret);
/* Removes the recorder's buffers from the run directory, and gives up its slot. */
void rundir_destroy(struct rundir *rundir);
/* Returns whether `run_fd` refers to this run directory. */
bool rundir_is_at(const struct rundir *rundir, int run_fd);

/* Notes that the process `pid`, which is in scope, uses this run directory. */
void rundir_add_process(struct rundir *rundir, uint32_t pid);
/*
 * Returns for how many nanoseconds no process passed to rundir_add_process() has been in scope. The
 * result is exact only to within the time between two calls.
 */
uint64_t rundir_time_unused(struct rundir *rundir, uint64_t now);

/* Creates the buffers of the user `uid` ahead of need. `uid` is in the recorder's namespace. */
struct error *rundir_prepare_user(struct rundir *rundir, uid_t uid);
/*
 * Publishes the recorder's rules, scope and buffer sizes, or a change to them, and makes
 * applications read them. If the rules are new, it waits up to a second for the watcher threads of
 * LTTng-UST programs to switch their tracepoints on.
 */
void rundir_publish(struct rundir *rundir, const struct recorder_desc *desc);
/*
 * Looks for new buffers, and for new users' directories. To be quick, a call may read only a part
 * of a large run directory.
 */
void rundir_scan(struct rundir *rundir);
/*
 * Reports the applications that failed to begin writing to the recorder, and warns if the control
 * page has been damaged.
 */
void rundir_report_failures(struct rundir *rundir);
/* Deletes the buffer files of the recorder `recorder_id` from each known user's directory. */
void rundir_remove_buffers(const struct rundir *rundir, uint64_t recorder_id);

/*
 * Withdraws the recorder's rules for good, and frees its slot of the control page. The buffers stay
 * open.
 */
void rundir_leave_slot(struct rundir *rundir);
/*
 * Ends tracing here: withdraws the recorder's rules, and calls buffer_reader_close() for each
 * buffer.
 */
void rundir_close(struct rundir *rundir);
/* After rundir_close(), calls buffer_reader_finish() for each buffer, and reports failures. */
void rundir_finish(struct rundir *rundir, bool has_awaited_writers);

/* Steps through the buffers of run directories. Set the first two members, and zero the rest. */
struct buffer_iterator {
	struct rundir *const *rundirs;
	size_t rundir_count;

	struct buffer_reader *reader; /* the reader of the current buffer */
	size_t rundir_index, user_dir_index, reader_index;
};

/* Sets `each->reader` to the next buffer's reader. Returns false if there are no more. */
bool buffer_iterator_next(struct buffer_iterator *each);
