#include "sink/file_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

/* Files are taken to fill whole blocks of this size. */
#define DISK_BLOCK_SIZE (4 * KIB)
/* Beyond this, the further lines of a sidecar file are dropped, which counts as a failure. */
#define BACKLOG_FILE_MAX (16 * MIB)

/* What could not yet be written to a file that packets depend on. */
struct backlog_entry {
	struct spool_file *file;
	struct text contents;
	bool is_replacement;
};

/* Opening costs little beside a block, and a trace may have more streams than descriptors. */
static int open_to_append(const struct spool_file *file, int flags)
{
	flags |= O_WRONLY | O_CLOEXEC | O_NOFOLLOW | (file->base.size ? 0 : O_CREAT | O_EXCL);
	return openat(file->dir_fd, file->name, flags, 0600);
}

/* Closes a file after a write that ended with the errno `code` or 0, and undoes a failed write. */
static int finish_append(const struct spool_file *file, int fd, int code)
{
	// NFS reports a full disk only when the file is closed.
	if (close(fd) < 0 && !code)
		code = errno;
	// A torn packet would make Babeltrace refuse the whole trace.
	if (code && !file->base.size) {
		unlinkat(file->dir_fd, file->name, 0);
	} else if (code) {
		scoped_fd int again = open_to_append(file, 0);
		(void)!ftruncate(again, file->base.size);
	}
	return code;
}

/* Returns 0 or an errno. `evictor` is NULL for a file that is to stay in the page cache. */
static int append(struct spool_file *file, const struct text *contents, struct evictor *evictor)
{
	int fd = open_to_append(file, 0);
	if (fd < 0)
		return errno;
	int code = file_write(fd, contents->data, contents->length, file->base.size);
	if (!code && evictor)
		file->evicted = evictor_advance(evictor, fd, file->evicted, file->base.size);
	return finish_append(file, fd, code);
}

static int64_t size_on_disk(off_t size)
{
	return (int64_t)roundup((uint64_t)size, DISK_BLOCK_SIZE);
}

static int64_t measure_growth(const struct spool_file *file, off_t new_size)
{
	return size_on_disk(new_size) - size_on_disk(file->base.size);
}

static void note_written(struct file_writer *writer, struct spool_file *file, off_t new_size,
			 uint64_t events)
{
	if (!file->is_unbounded)
		retention_note_write(writer->retention, measure_growth(file, new_size), events);
	delivery_note_stored(writer->delivery, new_size - file->base.size, events);
	file->base.size = new_size;
	file->events += events;
}

/* One write through the page cache. */
struct file_change {
	const struct text *contents;
	bool is_replacement;
	uint64_t events;      /* how many events `contents` holds */
	uint64_t event_bytes; /* the size of the events that wait for this write, or 0 */
	struct evictor *evictor;
};

/* Appends to a file or replaces it, and deletes old pieces of the recording if that needs room. */
static struct error *write_file(struct file_writer *writer, struct spool_file *file,
				struct file_change change)
{
	off_t after =
		(change.is_replacement ? 0 : file->base.size) + (off_t)change.contents->length;
	// A file and its replacement both exist for a moment.
	retention_make_room(writer->retention,
			    change.is_replacement ? size_on_disk(after) :
						    measure_growth(file, after),
			    change.event_bytes != 0);
	int code;
	do
		code = change.is_replacement ?
			       file_replace(file->dir_fd, file->name, change.contents) :
			       append(file, change.contents, change.evictor);
	while (is_disk_full(code) && !file->is_unbounded &&
	       retention_free_disk(writer->retention, file->dir_fd, change.event_bytes));
	if (code)
		return error_os(code, "cannot write '%s'", file->name);
	note_written(writer, file, after, change.events);
	return NULL;
}

/* Returns false if the backlog has no room for the contents, which are then dropped. */
static bool add_to_backlog(struct file_writer *writer, struct spool_file *file,
			   const struct text *contents, bool is_replacement)
{
	size_t index = 0;
	while (index < writer->backlog_count && writer->backlog[index].file != file)
		index++;
	if (index == writer->backlog_count)
		array_push(writer->backlog, writer->backlog_count)->file = file;
	struct backlog_entry *entry = &writer->backlog[index];
	if (is_replacement) {
		entry->is_replacement = true;
		entry->contents.length = 0;
	}
	if (entry->contents.length >= BACKLOG_FILE_MAX && !file->is_metadata)
		return false;
	text_add(&entry->contents, contents->data, contents->length);
	return true;
}

static struct error *write_backlog(struct file_writer *writer, uint64_t event_bytes)
{
	for (size_t i = 0; i < writer->backlog_count;) {
		struct backlog_entry *entry = &writer->backlog[i];
		if (entry->file->dir_fd < 0) {
			i++;
			continue;
		}
		struct error *err =
			write_file(writer, entry->file,
				   (struct file_change){ &entry->contents, entry->is_replacement,
							 .event_bytes = event_bytes });
		if (err)
			return err;
		text_destroy(&entry->contents);
		memmove(entry, entry + 1, (--writer->backlog_count - i) * sizeof(*entry));
	}
	return NULL;
}

static void drop_backlog(struct file_writer *writer)
{
	while (writer->backlog_count)
		text_destroy(&writer->backlog[--writer->backlog_count].contents);
}

void file_writer_destroy(struct file_writer *writer)
{
	drop_backlog(writer);
	free(writer->backlog);
}

static bool is_halted(const struct file_writer *writer)
{
	return delivery_status(writer->delivery).is_halted;
}

static struct error *write_text(struct file_writer *writer, struct spool_file *file,
				const struct text *contents, bool is_replacement)
{
	bool is_kept = add_to_backlog(writer, file, contents, is_replacement);
	struct error *err = write_backlog(writer, 0);
	if (!is_kept) {
		int code = err ? err->code : ENOBUFS;
		error_destroy(err);
		return error_os(code, "cannot write '%s', and some of its lines are lost",
				file->name);
	}
	// The events that follow may get an old part deleted, so nothing has failed yet.
	struct retention_state retained = retention_state(writer->retention);
	if (!err || !is_disk_full(err->code) || !retention_has_limit(writer->retention) ||
	    retained.bytes == retained.open_bytes)
		return err;
	error_destroy(err);
	writer->has_unreported_backlog = true;
	return NULL;
}

void file_writer_put_text(struct file_writer *writer, struct spool_file *file,
			  const struct text *contents, bool is_replacement)
{
	bool is_dropped = is_halted(writer);
	struct error *err = is_dropped ? NULL : write_text(writer, file, contents, is_replacement);
	if (err || is_dropped)
		delivery_note_failure(writer->delivery, err, false);
}

static struct error *write_packets(struct file_writer *writer, struct spool_file *file,
				   const struct sink_block *block, struct evictor *evictor)
{
	uint64_t event_bytes = block->events ? block->size : 0;
	struct error *err = block->reports_unwritten ?
				    NULL :
				    write_backlog(writer, file->is_unbounded ? 0 : event_bytes);
	if (err)
		return err;
	struct text contents = { .data = block->data, .length = block->size };
	struct missing_packets missing = file->missing;
	if (missing.count && !file->base.size) {
		packets_prepend_empty(contents.data, contents.length, missing.discarded);
		contents.length += EMPTY_PACKET_SIZE;
		missing.count--;
	}
	if (file->missing.count)
		packets_close_gap(contents.data, contents.length, missing);
	err = write_file(writer, file,
			 (struct file_change){ &contents, false, block->events, event_bytes,
					       evictor });
	if (!err)
		file->missing = missing;
	return err;
}

void file_writer_put_packets(struct file_writer *writer, struct spool_file *file,
			     const struct sink_block *block, struct evictor *evictor)
{
	bool is_dropped = is_halted(writer);
	struct error *err = is_dropped ? NULL : write_packets(writer, file, block, evictor);
	if (!err && !is_dropped)
		return;
	file->missing.count += block->packets;
	file->missing.discarded += block->discarded;
	delivery_note_failure(writer->delivery, err, false);
	delivery_note_dropped(writer->delivery, block);
}

/* Returns 0 or an errno. */
static int append_directly(struct spool_file *file, const struct block_batch *batch)
{
	// Opening with O_DIRECT can fail after it has created the file, so the flag is set later.
	int fd = open_to_append(file, 0);
	if (fd < 0)
		return errno;
	// This starts writing the earlier bytes, which a power cut would otherwise leave as a hole.
	if (file->evicted < file->base.size)
		posix_fadvise(fd, 0, file->base.size, POSIX_FADV_DONTNEED);
	int code = fcntl(fd, F_SETFL, O_DIRECT) < 0 ? errno :
						      block_batch_write(batch, fd, file->base.size);
	return finish_append(file, fd, code);
}

enum direct_outcome file_writer_put_directly(struct file_writer *writer, struct spool_file *file,
					     const struct block_batch *batch)
{
	// At an offset that is not aligned, the padding still lets the next batch begin at one.
	if (writer->backlog_count || file->missing.count || is_halted(writer) ||
	    !block_batch_pad(batch, file->base.size) || file->base.size % DIRECT_ALIGN)
		return DIRECT_SKIPPED;
	off_t after = file->base.size + (off_t)block_batch_size(batch);
	retention_make_room(writer->retention, measure_growth(file, after), true);
	int code = append_directly(file, batch);
	if (code)
		return code == EINVAL ? DIRECT_UNSUPPORTED : DIRECT_SKIPPED;
	uint64_t events = 0;
	for (size_t i = 0; i < batch->count; i++)
		events += batch->blocks[i]->events;
	note_written(writer, file, after, events);
	file->evicted = after;
	return DIRECT_WRITTEN;
}

void file_writer_retry_backlog(struct file_writer *writer, bool is_last_try)
{
	struct error *err = write_backlog(writer, 0);
	if (err && is_last_try && writer->has_unreported_backlog)
		delivery_note_failure(writer->delivery, take_ptr(&err), false);
	error_destroy(err);
	if (is_last_try) {
		drop_backlog(writer);
		writer->has_unreported_backlog = false;
	}
}
