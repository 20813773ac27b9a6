#include "target/id_map.h"

#include <stdlib.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "runtime/shm/proc.h"

void id_map_read(struct id_map *map, uint32_t pid)
{
	*map = (struct id_map){ .is_foreign = proc_namespace(pid, "user") !=
					      proc_namespace(0, "user") };
	scoped_free char *lines = map->is_foreign ? file_read_system("/proc/%u/uid_map", pid) :
						    NULL;
	for (char *at = lines; at && map->count < ID_EXTENTS_MAX; map->count++) {
		struct id_extent *extent = &map->extents[map->count];
		extent->inside = strtoul(at, &at, 10);
		extent->outside = strtoul(at, &at, 10);
		extent->length = strtoul(at, &at, 10);
		if (!extent->length)
			break;
	}
}

static uid_t translate(const struct id_map *map, uid_t id, bool outwards)
{
	for (const struct id_extent *extent = map->extents; extent < map->extents + map->count;
	     extent++) {
		uint32_t offset = id - (outwards ? extent->inside : extent->outside);
		if (offset < extent->length)
			return (outwards ? extent->outside : extent->inside) + offset;
	}
	return map->is_foreign ? ID_NONE : id;
}

uid_t id_map_outside(const struct id_map *map, uid_t inside)
{
	return translate(map, inside, true);
}

uid_t id_map_inside(const struct id_map *map, uid_t outside)
{
	return translate(map, outside, false);
}

void files_as_user(uid_t uid, int near_fd)
{
	struct stat near;
	if (uid != geteuid() && fstat(near_fd, &near) == 0) {
		setfsgid(near.st_gid);
		setfsuid(uid);
	}
}

void files_as_self(void)
{
	setfsuid(geteuid());
	setfsgid(getegid());
}
