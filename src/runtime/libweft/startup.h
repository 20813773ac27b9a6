/*
 * What libweft learns about its process when it is loaded, and the process's way into the run
 * directory. libweft keeps copies, because programs later clear their environment, change directory
 * and drop privileges.
 */
#pragma once

#include <sys/types.h>

#include "runtime/shm/control_page.h"

struct startup {
	/* The user's control page; NULL in a process that is never traced. */
	const struct control_page *page;
	struct status_page *status_page;
	const char *rundir; /* an absolute path */
	dev_t rundir_device;
	ino_t rundir_inode;
	const char *token;    /* the value of WEFT_SESSION (RECORDER_TOKEN_NAME), or NULL */
	bool allows_blocking; /* LTTNG_UST_ALLOW_BLOCKING is set */
	uid_t uid;
	/*
	 * The id in the name of the user directory. It differs from `uid` if a COMMAND has entered
	 * a user namespace.
	 */
	uid_t user_dir_uid;
	/*
	 * The id of the process that loaded libweft, and the time at which it did so, in
	 * nanoseconds since boot. The present process may be a fork of that process.
	 */
	uint32_t pid;
	uint64_t boottime;
	char name[NAME_SIZE]; /* the name that the process got at exec */
};

/*
 * Returns the process's startup state, which the first call creates. It never returns NULL. It
 * works before libweft's constructor has run, and in a signal handler that interrupts the
 * constructor.
 */
const struct startup *startup_get(void);
/* Only the agent has this. If the start has failed, it returns true, and lets it be tried again. */
bool startup_forget_failure(void);
/* Opens the run directory. Returns -ESTALE if its path no longer leads there, as after chroot. */
int startup_open_rundir(const struct startup *startup);
/*
 * Returns the control page for `role`, or NULL if there is none. While root's page is missing, this
 * looks for it once in each generation.
 */
const struct control_page *startup_control_page(enum control_page_role role, uint64_t generation);
