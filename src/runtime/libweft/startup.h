/*
 * What libweft learns when it is loaded. Programs later clear their environment, change directory
 * and drop privileges, so it keeps copies.
 */
#pragma once

#include <sys/types.h>

#include "runtime/shm/control_page.h"

struct startup {
	const struct control_page *page; /* NULL in a process that is never traced */
	struct status_page *status_page;
	const char *rundir;
	dev_t rundir_device;
	ino_t rundir_inode;
	const char *token;
	bool allows_blocking;
	uid_t uid;
	uid_t user_dir_uid; /* in its directory's name; another id in a COMMAND's user namespace */
	/* The process that loaded libweft, of which this one may be a fork. */
	uint32_t pid;
	uint64_t boottime;
	char name[NAME_SIZE];
};

/* Never NULL. Works before libweft's constructor has run, and in a signal handler during it. */
const struct startup *startup_get(void);
/* Opens the run directory. ESTALE if its path now leads elsewhere, as after chroot. */
int startup_open_rundir(const struct startup *startup);
/* A board that the process follows, or NULL. Looks for root's once in each generation. */
const struct control_page *startup_control_page(enum control_page_role role, uint64_t generation);
