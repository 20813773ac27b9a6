/* How a user namespace's ids appear to the recorder. All zeros is the recorder's own namespace. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum { ID_EXTENTS_MAX = 16 };

struct id_map {
	bool is_foreign;
	unsigned count;
	struct id_extent {
		uint32_t inside;
		uint32_t outside;
		uint32_t length;
	} extents[ID_EXTENTS_MAX];
};

#define ID_NONE ((uid_t)-1)

void id_map_read(struct id_map *map, uint32_t pid);
/* Both give ID_NONE for an id that is not mapped. */
uid_t id_map_outside(const struct id_map *map, uid_t inside);
uid_t id_map_inside(const struct id_map *map, uid_t outside);

/*
 * Has this thread create files as another user, until files_as_self(). Creating them as root and
 * giving them away would not do: a container's file system may have no id for root. It has one for
 * the group of the directory at near_fd.
 */
void files_as_user(uid_t uid, int near_fd);
void files_as_self(void);
