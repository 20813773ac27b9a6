#include "control/client/current_session.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "control/config/paths.h"

#define CURRENT_FILE ".lttngrc"
#define CURRENT_KEY "session="

static char *current_path(void)
{
	scoped_free char *here = getcwd(NULL, 0);
	return home_path(here ? here : "/", CURRENT_FILE);
}

char *current_session(void)
{
	scoped_free char *path = current_path();
	scoped_text struct text contents = { 0 };
	file_read(AT_FDCWD, path, 65536, &contents);
	for (char *rest = (char *)text_string(&contents), *line; (line = strsep(&rest, "\r\n"));)
		if (text_has_prefix(line, CURRENT_KEY) && line[strlen(CURRENT_KEY)])
			return xstrdup(line + strlen(CURRENT_KEY));
	return NULL;
}

struct error *current_session_set(const char *name)
{
	scoped_free char *path = current_path();
	scoped_text struct text contents = { 0 };
	if (!name) {
		unlink(path);
		return NULL;
	}
	text_printf(&contents, CURRENT_KEY "%s\n", name);
	path_make_parents(path);
	int code = file_replace(AT_FDCWD, path, &contents);
	return code ? error_advise(error_os(code, "cannot note the current session in '%s'", path),
				   "set LTTNG_HOME to a directory of yours") :
		      NULL;
}
