#include "sink/existing_trace.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "ctf/common/format.h"

/* How many levels of directories a trace has at most, as in archives/CHUNK/ust/uid/UID/64-bit. */
enum { DEPTH_MAX = 6 };

/* What a directory holds. Of its entries' kinds, the one that is latest in this list counts. */
enum content { CONTENT_NONE, CONTENT_TRACE, CONTENT_FOREIGN };

static bool has_metadata(int directory_fd)
{
	// Metadata may be TSDL text, LTTng's metadata packets, or CTF 2.
	static const char *const beginnings[] = { "/* CTF 1.8", "\x57\x1d\xd1\x75", "\x1e{" };
	char start[16] = "";
	scoped_fd int fd = openat(directory_fd, CTF_METADATA_FILE,
				  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	bool is_read = fd >= 0 && pread(fd, start, sizeof(start) - 1, 0) > 0;
	for (size_t i = 0; is_read && i < COUNT_OF(beginnings); i++)
		if (text_has_prefix(start, beginnings[i]))
			return true;
	return false;
}

static bool is_sidecar_file(const char *name)
{
	return strcmp(name, TRACE_LOSSES_FILE) == 0 || strcmp(name, TRACE_THREADS_FILE) == 0 ||
	       strcmp(name, TRACE_SYMBOLS_FILE) == 0 || strcmp(name, TRACE_PAUSES_FILE) == 0;
}

static enum content examine(int parent_fd, const char *name, int depth)
{
	scoped_fd int fd = openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	scoped_dir DIR *listing = fd < 0 || depth > DEPTH_MAX ? NULL : dir_open(fd, ".");
	// A directory that is locked is another recorder's output.
	if (!listing || (flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK))
		return CONTENT_FOREIGN;
	if (has_metadata(fd))
		return CONTENT_TRACE;
	enum content content = CONTENT_NONE;
	for (const struct dirent *entry;
	     content != CONTENT_FOREIGN && (entry = readdir(listing));) {
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		enum content inner = strcmp(name, TRACE_SIDECAR_DIRECTORY) == 0 &&
						     is_sidecar_file(entry->d_name) ?
					     CONTENT_TRACE :
					     examine(fd, entry->d_name, depth + 1);
		content = MAX(content, inner);
	}
	return content;
}

struct error *existing_trace_find(int directory_fd, const char *path, struct strings *ret)
{
	static const char *const names[] = { "kernel", "ust", TRACE_SIDECAR_DIRECTORY,
					     TRACE_ARCHIVES_DIRECTORY };
	const char *foreign = NULL;
	bool has_trace = false;
	for (size_t i = 0; i < COUNT_OF(names) && !foreign; i++) {
		if (fstatat(directory_fd, names[i], &(struct stat){ 0 }, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		enum content content = examine(directory_fd, names[i], 1);
		has_trace |= content == CONTENT_TRACE;
		if (content == CONTENT_FOREIGN)
			foreign = names[i];
		// Archives whose chunks have all been taken away are in nobody's way.
		else if (content == CONTENT_TRACE ||
			 strcmp(names[i], TRACE_ARCHIVES_DIRECTORY) != 0)
			strings_add(ret, names[i]);
	}
	if (!foreign && !has_trace && ret->count)
		foreign = *ret->items;
	return foreign ? error_new("the trace must be written to '%s/%s', which already holds "
				   "something that is not a trace; move that, or choose another "
				   "directory",
				   path, foreign) :
			 NULL;
}
