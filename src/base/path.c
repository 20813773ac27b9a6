#include "base/path.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/text.h"

char *path_make_absolute(const char *directory, const char *path)
{
	scoped_free char *whole = xasprintf("%s/%s", *path == '/' ? "" : directory, path);
	scoped_text struct text plain = { 0 };
	// ".." is kept, since the component before it may be a symbolic link.
	for (char *rest = whole, *part; (part = strsep(&rest, "/"));)
		if (*part && strcmp(part, ".") != 0)
			text_printf(&plain, "/%s", part);
	return xstrdup(plain.length ? text_string(&plain) : "/");
}

void path_make_parents(const char *path)
{
	scoped_free char *copy = xstrdup(path);
	for (char *slash = copy; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
		*slash = '\0';
		mkdir(copy, 0777);
		*slash = '/';
	}
}

char *program_find(const char *name)
{
	if (strchr(name, '/'))
		return xstrdup(name);
	const char *search = getenv("PATH");
	for (const char *at = search ? search : "/bin:/usr/bin";; at++) {
		int length = (int)strcspn(at, ":");
		scoped_free char *path = xasprintf("%.*s%s%s", length, at, length ? "/" : "", name);
		struct stat info;
		if (stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0)
			return take_ptr(&path);
		at += length;
		if (!*at)
			return NULL;
	}
}

int open_in_root(int root_fd, const char *path)
{
	struct open_how how = { .flags = O_PATH | O_CLOEXEC,
				.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS };
	return root_fd < 0 ? open(path, O_PATH | O_CLOEXEC) :
			     (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
}
