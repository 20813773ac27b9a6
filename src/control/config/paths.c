#include "control/config/paths.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/path.h"
#include "base/text.h"
#include "base/units.h"

struct error *destination_parse(const char *directory, const char *url, char **ret)
{
	bool is_file = text_has_prefix(url, "file://");
	if (!is_file && strstr(url, "://"))
		return error_usage("'%s' is not supported: " NO_RELAY, url);
	url += is_file ? strlen("file://") : 0;
	if (!*url)
		return error_usage("the output's path is empty");
	free(*ret);
	*ret = path_make_absolute(directory, url);
	return NULL;
}

bool url_is_local_relay(const char *url)
{
	static const char *const hosts[] = { "localhost", "127.0.0.1", "[::1]" };
	const char *rest = strstr(url, "://");
	for (size_t i = 0; rest && !text_has_prefix(url, "file") && i < COUNT_OF(hosts); i++) {
		const char *end =
			text_has_prefix(rest + 3, hosts[i]) ? rest + 3 + strlen(hosts[i]) : "?";
		// LTTng saves its default ports in the URL. Other ports mean a relay that the user
		// has set up.
		end += text_has_prefix(end, ":5342") ? strlen(":5342") : 0;
		end += text_has_prefix(end, ":5343") ? strlen(":5343") : 0;
		if (!*end || strcmp(end, "/") == 0)
			return true;
	}
	return false;
}

char *home_path(const char *directory, const char *name)
{
	const char *home = getenv("LTTNG_HOME");
	home = home && *home ? home : getenv("HOME");
	const struct passwd *user = home && *home ? NULL : getpwuid(geteuid());
	scoped_free char *path = xasprintf("%s/%s",
					   user		 ? user->pw_dir :
					   home && *home ? home :
							   ".",
					   name);
	return path_make_absolute(directory, path);
}

char *default_trace_path(const char *session, bool is_live)
{
	char host[65] = "";
	if (is_live)
		gethostname(host, sizeof(host) - 1);
	bool is_dated = text_has_prefix(session, "auto-") &&
			strlen(session) >= strlen("auto-YYYYmmdd-HHMMSS");
	scoped_free char *here = getcwd(NULL, 0);
	scoped_free char *name = xasprintf("lttng-traces/%s%s%s%s%s", host, *host ? "/" : "",
					   session, is_dated ? "" : "-",
					   is_dated ? "" : date_format(DATE_IN_NAMES).text);
	return home_path(here ? here : "/", name);
}
