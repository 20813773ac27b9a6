/*
 * The run directory, where applications and recorders meet:
 *
 *	weft-UID/board
 *	weft-UID/tally
 *	weft-UID/buffer-SESSION[-locked]
 *
 * Anyone may create names in it. So nothing here follows a link or waits on a pipe, and everything
 * that is opened must have the right owner. The int results are a descriptor or 0, or a negative
 * errno; EPERM means a wrong owner, mode or kind. All of it is safe in signal handlers.
 */
#pragma once

#include <sys/types.h>

#include "runtime/shm/control_page.h"

#define RUNDIR_VARIABLE "WEFT_RUNDIR"
#define RUNDIR_BUFFER_PREFIX "buffer-"
#define RUNDIR_DEFAULT "/dev/shm"

/* From the variable's value, which may be NULL. */
static inline const char *rundir_path(const char *value)
{
	return value && *value ? value : RUNDIR_DEFAULT;
}
#define RUNDIR_DIRECTORY_PREFIX "weft-"
#define RUNDIR_CONTROL_PAGE "board"
#define RUNDIR_STATUS_PAGE "tally"

struct rundir_name {
	char text[48];
};

struct rundir_name rundir_directory_name(uid_t uid);
struct rundir_name rundir_buffer_name(uint64_t recorder_id, enum buffer_mode mode);

/* Only the last component is ever created. */
int rundir_open(const char *path, bool create);
/* In a container the name has the user's id inside, and the owner is the id outside. */
int rundir_open_directory(int run_fd, uid_t dir_uid, uid_t owner, bool create);
/* flags has the access mode, and may have O_CREAT. */
int rundir_open_file(int directory_fd, const char *name, int flags, uid_t owner, size_t *ret_size);
/* With O_CREAT, completes the file. Without, an incomplete one is ENOENT. */
int rundir_open_control_page(int directory_fd, int flags, uid_t owner);
int rundir_open_status_page(int directory_fd, int flags, uid_t owner);

int rundir_allocate(int fd, size_t offset, size_t size);
int rundir_resize(int fd, size_t size);
