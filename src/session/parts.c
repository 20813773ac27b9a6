#include "session/parts.h"

#include <fcntl.h>
#include <stdlib.h>

#include <unistd.h>

#include "base/file.h"
#include "base/units.h"

/* As deep as ust/uid/UID/64-bit. */
enum { DEPTH_MAX = 5 };

void parts_destroy(struct parts *parts)
{
	for (size_t i = 0; i < parts->count; i++)
		free(parts->kept[i].name);
	free(parts->kept);
}

struct error *parts_begin(struct parts *parts, struct folder *ret)
{
	scoped_free char *name = xasprintf("%s%04u-%s", parts->prefix, ++parts->made,
					   date_format(DATE_IN_NAMES).text);
	return folder_create_in(ret, parts->top, name);
}

void parts_end(struct parts *parts, const struct folder *folder, uint64_t bytes, uint64_t events)
{
	if (!parts->max_size)
		return;
	*array_push(parts->kept, parts->count) =
		(struct part_kept){ xstrdup(basename(folder->path)), bytes, events };
	parts->bytes += bytes;
}

static void remove_tree(int parent_fd, const char *name, int depth)
{
	scoped_fd int fd =
		depth ? openat(parent_fd, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC) :
			-1;
	scoped_dir DIR *listing = fd < 0 ? NULL : folder_open(fd, ".");
	for (const char *inner; (inner = folder_next(listing));)
		remove_tree(fd, inner, depth - 1);
	unlinkat(parent_fd, name, fd < 0 ? 0 : AT_REMOVEDIR);
}

void parts_make_room(struct parts *parts, uint64_t bytes)
{
	while (parts->count && parts->bytes + bytes > parts->max_size) {
		remove_tree(parts->top->fd, parts->kept->name, DEPTH_MAX);
		parts->bytes -= parts->kept->bytes;
		parts->deleted_events += parts->kept->events;
		free(parts->kept->name);
		memmove(parts->kept, parts->kept + 1, --parts->count * sizeof(*parts->kept));
	}
}
