#include "target/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/dir_listing.h"
#include "base/file.h"

enum { DEPTH_MAX = 64 };

/* The columns of /proc/self/mountinfo that matter here. */
struct mount {
	char *root;
	char *point;
	char *options;
	bool is_unified;
};

static char *unescape(char *text)
{
	char *into = text;
	for (const char *at = text; *at; into++) {
		bool octal = *at == '\\' && strspn(at + 1, "01234567") >= 3;
		*into = (char)(octal ? (at[1] - '0') * 64 + (at[2] - '0') * 8 + at[3] - '0' : *at);
		at += octal ? 4 : 1;
	}
	*into = '\0';
	return text;
}

/* Steps through the mounted cgroup hierarchies, cutting the text up as it goes. */
static bool next_mount(char **rest, struct mount *ret)
{
	while (*rest) {
		char *line = strsep(rest, "\n");
		char *tail = strstr(line, " - cgroup");
		if (!tail)
			continue;
		ret->is_unified = tail[strlen(" - cgroup")] == '2';
		ret->options = strrchr(tail, ' ') + 1;
		for (int column = 0; column < 5 && line; column++) {
			ret->root = ret->point;
			ret->point = unescape(strsep(&line, " "));
		}
		if (line)
			return true;
	}
	return false;
}

/*
 * Returns how the lines of a mount's hierarchy begin in /proc/PID/cgroup, such as "4:cpu,cpuacct:",
 * or NULL. The caller frees the result.
 */
static char *hierarchy_prefix(const struct mount *mount)
{
	if (mount->is_unified)
		return xstrdup("0::");
	scoped_free char *options = xasprintf(",%s,", mount->options);
	scoped_free char *lines = file_read_system("/proc/self/cgroup");
	for (char *rest = lines; rest;) {
		char *line = strsep(&rest, "\n");
		const char *id = strsep(&line, ":");
		const char *controllers = strsep(&line, ":");
		if (!line || !*controllers)
			continue;
		scoped_free char *first =
			xasprintf(",%.*s,", (int)strcspn(controllers, ","), controllers);
		if (strstr(options, first))
			return xasprintf("%s:%s:", id, controllers);
	}
	return NULL;
}

/* Fills in the cgroup if directory lies in this mount. */
static bool try_directory(struct cgroup *cgroup, const struct mount *mount, const char *directory)
{
	scoped_free char *path = realpath(directory, NULL);
	scoped_free char *procs = xasprintf("%s/cgroup.procs", directory);
	size_t length = strlen(mount->point);
	if (!path || strncmp(path, mount->point, length) != 0 ||
	    (path[length] && path[length] != '/') || access(procs, F_OK) < 0)
		return false;
	scoped_free char *prefix = hierarchy_prefix(mount);
	if (!prefix)
		return false;
	bool at_root = strcmp(mount->root, "/") == 0;
	cgroup->line = xasprintf("%s%s%s", prefix, at_root && path[length] ? "" : mount->root,
				 path + length);
	cgroup->path = take_ptr(&path);
	return true;
}

struct error *cgroup_find(struct cgroup *cgroup, const char *path)
{
	*cgroup = (struct cgroup){ 0 };
	for (int relative = 0; relative <= 1; relative++) {
		scoped_free char *mounts = file_read_system("/proc/self/mountinfo");
		struct mount mount = { 0 };
		for (char *rest = mounts; next_mount(&rest, &mount);) {
			scoped_free char *below = xasprintf("%s/%s", mount.point, path);
			if ((!relative || mount.is_unified) &&
			    try_directory(cgroup, &mount, relative ? below : path))
				return NULL;
		}
	}
	return error_new("'%s' is not a cgroup; give a directory below /sys/fs/cgroup, or a path "
			 "from /proc/PID/cgroup",
			 path);
}

void cgroup_destroy(struct cgroup *cgroup)
{
	free(cgroup->path);
	free(cgroup->line);
}

static void list_directory(int parent_fd, const char *name, int depth, struct number_list *pids)
{
	scoped_dir DIR *directory = dir_open(parent_fd, name);
	scoped_text struct text procs = { 0 };
	if (!directory)
		return;
	if (file_read(dirfd(directory), "cgroup.procs", 64 * MIB, &procs) == 0) {
		// A process that is outside our PID namespace is listed as 0.
		for (char *at = (char *)text_string(&procs); *at >= '0' && *at <= '9';
		     at += *at != 0) {
			uint32_t pid = strtoul(at, &at, 10);
			if (pid)
				*array_push(pids->items, pids->count) = pid;
		}
	}
	for (struct dirent *entry; depth < DEPTH_MAX && (entry = readdir(directory));)
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			list_directory(dirfd(directory), entry->d_name, depth + 1, pids);
}

void cgroup_list(const struct cgroup *cgroup, struct number_list *pids)
{
	list_directory(AT_FDCWD, cgroup->path, 0, pids);
}
