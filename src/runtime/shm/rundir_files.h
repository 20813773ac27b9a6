/*
 * Safe access to the run directory, where applications and recorders meet. Each user has a
 * directory there:
 *
 *	weft-UID/board				the control page
 *	weft-UID/tally				the status page
 *	weft-UID/buffer-RECORDER[-locked]	a buffer
 *
 * Anyone may create names in the run directory. So nothing here follows a link inside it or waits
 * on a pipe, and everything that is opened inside it must have the right owner. A function that
 * returns an int returns a descriptor or 0 on success, and a negative errno on failure. EPERM means
 * that a file has the wrong owner, mode or kind. Every function is safe in signal handlers.
 */
#pragma once

#include <sys/types.h>

#include "runtime/shm/control_page.h"

#define RUNDIR_VARIABLE "WEFT_RUNDIR"
#define RUNDIR_BUFFER_PREFIX "buffer-"
#define RUNDIR_DEFAULT "/dev/shm"

/* Returns the run directory's path. `value` is that of RUNDIR_VARIABLE, or NULL if it is unset. */
static inline const char *rundir_path(const char *value)
{
	return value && *value ? value : RUNDIR_DEFAULT;
}
#define RUNDIR_USER_DIR_PREFIX "weft-"
#define RUNDIR_CONTROL_PAGE "board"
#define RUNDIR_STATUS_PAGE "tally"

struct rundir_name {
	char text[48];
};

struct rundir_name rundir_user_dir_name(uid_t uid);
struct rundir_name rundir_buffer_name(uint64_t recorder_id, enum buffer_mode mode);

/* Opens the run directory. With `create`, makes the last component of `path` if it is missing. */
int rundir_open(const char *path, bool create);
/*
 * Opens the user directory weft-`dir_uid`, which must belong to `owner`. The two ids differ across
 * user namespaces: for a container, the name has the user's id inside, and the owner is the id
 * outside.
 */
int rundir_open_user_dir(int run_fd, uid_t dir_uid, uid_t owner, bool create);
/*
 * Opens a regular file that belongs to `owner` and that nobody else can write, and stores its size.
 * `flags` has the access mode, and may have O_CREAT.
 */
int rundir_open_file(int directory_fd, const char *name, int flags, uid_t owner, size_t *ret_size);
/*
 * Opens the control page in a user directory. With O_CREAT in `flags`, this creates the file or
 * completes it. Without O_CREAT, it returns -ENOENT if the file is not yet of full size.
 */
int rundir_open_control_page(int directory_fd, int flags, uid_t owner);
/*
 * Opens the status page in a user directory. With O_CREAT in `flags`, this creates the file or
 * completes it. Without O_CREAT, it returns -ENOENT if the file is not yet of full size.
 */
int rundir_open_status_page(int directory_fd, int flags, uid_t owner);

/*
 * Allocates the pages of part of a file, without changing the file's size. Past the limit on file
 * sizes it fails with EFBIG, and never raises SIGXFSZ.
 */
int rundir_allocate(int fd, size_t offset, size_t size);
/* Sets a file's size. Past the limit on file sizes it fails with EFBIG, and raises no SIGXFSZ. */
int rundir_resize(int fd, size_t size);
