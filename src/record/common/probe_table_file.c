#include "record/common/probe_table_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/file.h"
#include "base/random.h"
#include "runtime/shm/probe_table.h"
#include "runtime/shm/rundir_files.h"

static char *directory_name(uint64_t recorder_id)
{
	return xasprintf("probes-%" PRIx64, recorder_id);
}

static int open_user_dir(void)
{
	scoped_fd int run_fd = rundir_open(rundir_path(getenv(RUNDIR_VARIABLE)), false);
	return run_fd < 0 ? run_fd : rundir_open_user_dir(run_fd, geteuid(), geteuid(), false);
}

static int open_directory(int user_fd, uint64_t recorder_id)
{
	scoped_free char *name = directory_name(recorder_id);
	return openat(user_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

struct error *probe_table_file_write(uint64_t recorder_id, const struct text *table,
				     char **ret_path)
{
	uint64_t secret[2];
	random_fill(secret, sizeof(secret));
	scoped_free char *directory = directory_name(recorder_id);
	scoped_free char *name = xasprintf("%016" PRIx64 "%016" PRIx64, secret[0], secret[1]);
	*ret_path = xasprintf("%s/%s/%s", rundir_user_dir_name(geteuid()).text, directory, name);
	scoped_fd int user_fd = open_user_dir();
	scoped_fd int directory_fd =
		mkdirat(user_fd, directory, 0700) < 0 ? -1 : open_directory(user_fd, recorder_id);
	scoped_fd int fd = directory_fd < 0 ? -1 :
					      openat(directory_fd, name,
						     O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	int code = fd < 0 ? errno : file_write(fd, table->data, table->length, 0);
	if (!code && geteuid() == 0 && (fchmod(fd, 0644) < 0 || fchmod(directory_fd, 0711) < 0))
		code = errno;
	return code ? error_os(code, "cannot write the table of probes to the run directory") :
		      NULL;
}

bool probe_table_file_read(uint64_t recorder_id, struct text *ret)
{
	scoped_fd int user_fd = open_user_dir();
	scoped_fd int directory_fd = open_directory(user_fd, recorder_id);
	scoped_dir DIR *listing = directory_fd < 0 ? NULL : dir_open(directory_fd, ".");
	const char *name = dir_next(listing);
	if (!name || file_read(directory_fd, name, UINT32_MAX, ret))
		return false;
	const struct probe_table *table = (const void *)ret->data;
	return ret->length >= sizeof(*table) && table->magic == PROBE_TABLE_MAGIC &&
	       table->size == ret->length;
}

void probe_table_file_remove(int directory_fd, uint64_t recorder_id)
{
	scoped_fd int fd = open_directory(directory_fd, recorder_id);
	struct stat info;
	// Root also tidies other users' directories, in which this name could be anything.
	if (fd < 0 || fstat(fd, &info) < 0 || info.st_uid != geteuid())
		return;
	scoped_dir DIR *listing = dir_open(fd, ".");
	for (const char *name; (name = dir_next(listing));)
		unlinkat(fd, name, 0);
	scoped_free char *name = directory_name(recorder_id);
	unlinkat(directory_fd, name, AT_REMOVEDIR);
}
