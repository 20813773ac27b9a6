/* A temporary directory for each test that needs files. */
#pragma once

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "sink/retention.h"
#include "unit.h"

static char *scratch_path;
static int scratch_fd;

static inline int scratch_create(UNUSED void **state)
{
	const char *parent = getenv("TMPDIR");
	scratch_path = xasprintf("%s/weft-unit-XXXXXX", parent ? parent : "/tmp");
	scratch_fd =
		mkdtemp(scratch_path) ? open(scratch_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	return scratch_fd < 0;
}

static inline int scratch_remove(UNUSED void **state)
{
	close(scratch_fd);
	remove_trace_tree(AT_FDCWD, scratch_path);
	free(scratch_path);
	return 0;
}

static inline bool scratch_has(const char *name)
{
	return faccessat(scratch_fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

#define scratch_test(name) cmocka_unit_test_setup_teardown(name, scratch_create, scratch_remove)
