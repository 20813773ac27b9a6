/*
 * The sink that stores a recording as files in a directory, and what only such a sink can do: keep
 * to a size, recover from a full disk, and move a background session's chunks to the archives. The
 * spool (spool.h) does the writing, and the retention (retention.h) deletes old chunks, snapshots
 * or trace files when room is needed.
 *
 * If a directory cannot be made, what should go there is dropped and counted, or waits in the
 * spool's backlog. A numbered chunk or a snapshot is then given up, since another part will follow
 * it. Any other part goes on, and keeps trying to make the directory.
 */
#pragma once

#include "sink/directory.h"
#include "sink/size_limit.h"
#include "sink/spool.h"

/*
 * The output (output/output.c) may use the members down to `exceeds_limit`, but assigns only to
 * `max_part_size`.
 */
struct file_sink {
	struct trace_sink base;
	struct directory top; /* the directory at the sink's path */
	/* The latest part's directory. Its path is NULL if the part is directly in `top`. */
	struct directory part;
	char *moved_aside; /* where an earlier trace at the sink's path went, or NULL */
	struct spool *spool;
	struct retention *retention;
	struct size_limit *size_limit; /* NULL unless old parts are deleted to keep to a size */
	/* The size in bytes to which file_sink_fit_part() trims a part, or 0 for no trimming. */
	uint64_t max_part_size;
	/* How many numbered chunks or snapshots the sink has made, including deleted ones. */
	unsigned numbered_parts;
	/*
	 * The open part's sidecar file "losses", which takes its account, or -1 if the part has no
	 * such file.
	 */
	int account_fd;
	bool lacks_reserve; /* whether the disk was too full to set room aside for that account */
	/* Whether the part that ended last is by itself larger than its limit. */
	bool exceeds_limit;

	enum part_scheme scheme;
	void (*on_new_trace)(const char *path, const char *moved);
	struct file_trace **traces;
	size_t trace_count;
	struct directory *open; /* `top` or `part` while a part is open, and otherwise NULL */
	struct spool_file sidecars[SIDECAR_COUNT];
	int archive_fd;		  /* the directory that file_sink_prepare_archive() made, or -1 */
	struct directory renewed; /* the directory that file_sink_prepare_renewal() opened */
};

/* Returns a sink as a file sink, or NULL if it is of another kind. */
struct file_sink *sink_as_files(struct trace_sink *sink);

/* Tries again to make the directories that the open part lacks. It is cheap if it lacks none. */
void file_sink_retry_directories(struct file_sink *sink);
/* Tries to set aside room on the disk for the open part's account, and updates `lacks_reserve`. */
void file_sink_reserve_account(struct file_sink *sink);
/*
 * Returns whether the metadata of the sink's first trace is on the disk in the open part. If it is
 * not, this tries once more to write it. The sink must have been flushed.
 */
bool file_sink_has_metadata(struct file_sink *sink);
/*
 * Brings the recording within its size limits, which includes trimming the open part's oldest
 * packets to `max_part_size`. Call this when the part's last event has been flushed. Returns how
 * many events were trimmed.
 */
uint64_t file_sink_fit_part(struct file_sink *sink);
/* Removes the open part, and the recording's own directory if that is new and empty. */
void file_sink_discard(struct file_sink *sink);

/*
 * A background session's chunk is archived, or renewed, in two steps. To renew a chunk is to begin
 * it again after somebody has moved or removed it. The first step can fail, and is taken while the
 * chunk is still open and could go on. The second step follows the chunk's end.
 */

/* Creates the directory called `name` in the archives, to which the chunk is to move. */
struct error *file_sink_prepare_archive(struct file_sink *sink, const char *name);
/* Moves the chunk that has ended to the directory that file_sink_prepare_archive() made. */
struct error *file_sink_archive(struct file_sink *sink);
/* Opens the sink's path afresh, because somebody has moved or removed the open chunk. */
struct error *file_sink_prepare_renewal(struct file_sink *sink);
/* Has later chunks go to the directory that file_sink_prepare_renewal() opened. */
void file_sink_renew(struct file_sink *sink);
