/*
 * Translates user ids between a process's user namespace (inside) and the recorder's (outside), and
 * lets root create files as a user of a container.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { ID_EXTENTS_MAX = 16 };

/* The contents of /proc/PID/uid_map. A zeroed map stands for the recorder's own namespace. */
struct id_map {
	bool is_foreign; /* the namespace is not the recorder's */
	unsigned count;
	struct id_extent {
		uint32_t inside;
		uint32_t outside;
		uint32_t length;
	} extents[ID_EXTENTS_MAX];
};

#define ID_NONE ((uid_t)-1)

/* Reads the map of the user namespace that the process `pid` is in. */
void id_map_read(struct id_map *map, uint32_t pid);
/* Returns the recorder's id for a user of the namespace, or ID_NONE if that is not mapped. */
uid_t id_map_outside(const struct id_map *map, uid_t inside);
/* Returns the namespace's id for one of the recorder's users, or ID_NONE if that is not mapped. */
uid_t id_map_inside(const struct id_map *map, uid_t outside);

/*
 * Makes this thread create files as the user `uid`, until files_as_self(). Creating them as root
 * and changing their owner would not work, since a container's file system may have no id for root.
 * The files get the group of the directory at `near_fd`, for which that file system is sure to have
 * an id.
 */
void files_as_user(uid_t uid, int near_fd);
/* Makes this thread use files as its own user and group again. */
void files_as_self(void);
