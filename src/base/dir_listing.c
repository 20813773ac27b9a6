#include "base/dir_listing.h"

#include <fcntl.h>
#include <stdlib.h>

DIR *dir_open(int dir_fd, const char *path)
{
	scoped_fd int fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 ? NULL : fdopendir(fd);
	if (directory)
		take_fd(&fd);
	return directory;
}

const char *dir_next(DIR *directory)
{
	for (struct dirent *entry; directory && (entry = readdir(directory));)
		if (entry->d_name[0] != '.')
			return entry->d_name;
	return NULL;
}

uint32_t dir_next_id(DIR *directory)
{
	uint32_t id = 0;
	for (const char *name; !id && (name = dir_next(directory));)
		id = strtoul(name, NULL, 10);
	return id;
}

void dir_close(DIR **directory)
{
	if (*directory)
		closedir(*directory);
}
