/* `weft save` and `weft load`, which keep sessions and triggers in files. */
#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "cli/lttng/subcommands.h"
#include "control/config/paths.h"
#include "control/config/saved.h"
#include "control/config/trigger_store.h"

#define SYSTEM_DIRECTORY "/etc/lttng/sessions"

struct file_arguments {
	const char *path, *name, *url;
	bool all, force, no_triggers;
};

#define AT(member) .offset = offsetof(struct file_arguments, member)

static const struct option save_options[] = {
	{ 'o', "output-path", "DIR", option_text, AT(path) },
	{ 'f', "force", NULL, option_flag, AT(force) },
	{ 0, "no-triggers", NULL, option_flag, AT(no_triggers) },
	{ 'a', "all", NULL, option_flag, AT(all) },
	{ 0 },
};

static const struct option load_options[] = {
	{ 'i', "input-path", "PATH", option_text, AT(path) },
	{ 'f', "force", NULL, option_flag, AT(force) },
	{ 0, "override-name", "NAME", option_text, AT(name) },
	{ 0, "override-url", "DIR", option_text, AT(url) },
	{ 0, "no-triggers", NULL, option_flag, AT(no_triggers) },
	{ 'a', "all", NULL, option_flag, AT(all) },
	{ 0 },
};

/* Writes the contents of a session's file, with all of the user's triggers if they are wanted. */
static struct error *format_session(struct text *out, const char *name, bool with_triggers)
{
	scoped(control_reply_destroy) struct control_reply reply;
	scoped(trigger_configs_destroy) struct trigger_configs triggers = { 0 };
	scoped(strings_destroy) struct strings lines = { 0 };
	struct error *err = client_describe_session(name, &reply);
	if (!err && with_triggers)
		err = trigger_configs_load(&triggers);
	for (size_t i = 0; i < triggers.count && !err; i++) {
		scoped_text struct text line = { 0 };
		trigger_config_to_line(&line, &triggers.items[i]);
		strings_add(&lines, text_string(&line));
	}
	return err ? err :
		     saved_write(out, &reply.session.config, reply.session.is_started, &lines);
}

static struct error *save(struct invocation *invocation, const struct file_arguments *arguments,
			  const char *directory, const char *name)
{
	scoped_text struct text xml = { 0 };
	scoped_free char *path = xasprintf("%s/%s" SAVED_SUFFIX, directory, name);
	struct error *err = format_session(&xml, name, !arguments->no_triggers);
	if (err || (!arguments->force && access(path, F_OK) == 0))
		return err ? err :
			     error_new("'%s' exists already; give --force to replace it", path);
	path_make_parents(path);
	int code = file_replace(AT_FDCWD, path, &xml);
	invocation_print(invocation, "Session %s saved successfully in %s.", name, directory);
	invocation_print(invocation, "Its file is %s", path);
	return code ? error_os(code, "cannot write '%s'", path) : NULL;
}

static struct error *parse(struct invocation *invocation, struct file_arguments *arguments,
			   const struct option *options)
{
	return invocation_parse(invocation,
				&(struct syntax){ 1, .groups = { { options, arguments } } });
}

struct error *save_subcommand(struct invocation *invocation)
{
	struct file_arguments arguments = { 0 };
	scoped_free char *directory = home_path(invocation->directory, SAVED_DIRECTORY);
	struct error *err = parse(invocation, &arguments, save_options);
	if (err || (arguments.path &&
		    (err = destination_parse(invocation->directory, arguments.path, &directory))))
		return err;
	if (*invocation->args && !arguments.all)
		return save(invocation, &arguments, directory, *invocation->args);
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	for (size_t i = 0; i < names.count && !err; i++)
		err = endpoint_state_of(names.items[i]) == ENDPOINT_ALIVE ?
			      save(invocation, &arguments, directory, names.items[i]) :
			      NULL;
	if (!err)
		invocation_print(invocation, "All sessions have been saved successfully in %s.",
				 directory);
	return err;
}

/*
 * Adds a file's sessions to `all`, except those whose names `all` has already. If `wanted` is not
 * NULL, only the session of that name is added, and the file's triggers only if it has that
 * session.
 */
static struct error *read_file(struct saved_sessions *all, const char *path, const char *wanted,
			       bool skips_triggers)
{
	scoped_text struct text xml = { 0 };
	scoped(saved_sessions_destroy) struct saved_sessions saved = { 0 };
	int code = file_read(AT_FDCWD, path, 16 * MIB, &xml);
	struct error *err =
		code ? error_os(code, "cannot read '%s'", path) :
		       saved_read(&saved, text_string(&xml), xml.length, skips_triggers);
	if (err)
		return code ? err : error_context(err, "cannot load '%s'", path);
	size_t before = all->count;
	for (struct saved_session *session = saved.sessions; session < saved.sessions + saved.count;
	     session++) {
		bool is_wanted = !wanted || strcmp(wanted, session->config.name) == 0;
		for (size_t i = 0; i < all->count; i++)
			is_wanted &= strcmp(all->sessions[i].config.name, session->config.name) !=
				     0;
		if (is_wanted) {
			*array_push(all->sessions, all->count) = *session;
			*session = (struct saved_session){ 0 };
		}
	}
	for (size_t i = 0; i < saved.triggers.count && (all->count > before || !wanted); i++)
		strings_add(&all->triggers, saved.triggers.items[i]);
	return NULL;
}

static int is_saved(const struct dirent *entry)
{
	const char *suffix = strrchr(entry->d_name, '.');
	return suffix && suffix > entry->d_name && strcmp(suffix, SAVED_SUFFIX) == 0;
}

/* Reads a file, or the saved files in a directory, with read_file(). */
static struct error *read_path(struct saved_sessions *all, const char *path, const char *wanted,
			       bool skips_triggers)
{
	// The file with the session's name goes first, so that a mistake in another file does not
	// keep the session from loading.
	scoped_free char *named_path = xasprintf("%s/%s" SAVED_SUFFIX, path, wanted ? wanted : "");
	struct error *err = wanted && access(named_path, F_OK) == 0 ?
				    read_file(all, named_path, wanted, skips_triggers) :
				    NULL;
	if (err || (wanted && all->count))
		return err;
	scoped_free struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_saved, versionsort);
	for (int i = 0; i < count; i++) {
		scoped_free char *file = xasprintf("%s/%s", path, entries[i]->d_name);
		err = err ? err : read_file(all, file, wanted, skips_triggers);
		free(entries[i]);
	}
	return count < 0 ? read_file(all, path, wanted, skips_triggers) : err;
}

static struct error *read_all(struct invocation *invocation, const struct file_arguments *arguments,
			      struct saved_sessions *saved)
{
	const char *wanted = arguments->all ? NULL : *invocation->args;
	scoped_free char *home_directory = home_path(invocation->directory, SAVED_DIRECTORY);
	const char *const paths[] = { arguments->path ? arguments->path : home_directory,
				      arguments->path ? NULL : SYSTEM_DIRECTORY };
	struct error *err = NULL;
	for (size_t i = 0; i < COUNT_OF(paths) && paths[i] && !err; i++)
		err = arguments->path || access(paths[i], R_OK) == 0 ?
			      read_path(saved, paths[i], wanted, arguments->no_triggers) :
			      NULL;
	if (err || saved->count)
		return err;
	if (wanted)
		return error_new("no session '%s' is saved in '%s'", wanted, *paths);
	// As with lttng, it is no failure to load all sessions when there are none.
	invocation_warn(invocation, error_new("no session is saved in '%s'", *paths));
	return NULL;
}

/* Applies --override-name and --override-url to a loaded session, and then checks it. */
static struct error *apply_overrides(struct invocation *invocation,
				     const struct file_arguments *arguments,
				     struct session_config *config)
{
	if (arguments->name)
		string_set(&config->name, arguments->name);
	bool takes_snapshots = config->mode == MODE_SNAPSHOT;
	struct error *err = NULL;
	if (arguments->url && !(config->mode == MODE_LIVE && url_is_local_relay(arguments->url))) {
		err = destination_parse(invocation->directory, arguments->url,
					takes_snapshots ? &config->snapshots.path : &config->path);
		config->mode = config->mode == MODE_NO_OUTPUT ? MODE_NORMAL : config->mode;
		if (takes_snapshots && !config->snapshots.name)
			config->snapshots.name =
				xasprintf("snapshot-%d", (int)++config->snapshots.id);
	}
	if (!err && !arguments->force && endpoint_state_of(config->name) == ENDPOINT_ALIVE)
		err = error_new("there is a session '%s' already; give --force to replace it",
				config->name);
	for (size_t i = 0; i < config->channel_count && !err; i++) {
		struct error *warning =
			channel_config_overwrite_warning(config, &config->channels[i]);
		if (warning)
			invocation_warn(invocation, warning);
	}
	return err ? err : session_config_check(config);
}

static struct error *restore_triggers(struct invocation *invocation, const struct strings *lines,
				      struct strings *ret_added)
{
	struct error *err = NULL;
	for (size_t i = 0; i < lines->count && !err; i++) {
		scoped(trigger_config_destroy) struct trigger_config trigger;
		scoped_free char *name = NULL;
		if (!(err = trigger_config_from_line(&trigger, lines->items[i])))
			err = client_add_trigger(&invocation->client,
						 &(struct trigger_request){ trigger, true }, &name);
		if (name)
			strings_add(ret_added, name);
	}
	return err;
}

/*
 * Copies into `ret_replaced` the living sessions whose names the saved ones need. Then checks, as
 * far as that is possible before they are destroyed, that the saved sessions could take their
 * places.
 */
static struct error *check_replacement(struct invocation *invocation,
				       const struct saved_sessions *saved,
				       struct saved_sessions *ret_replaced)
{
	scoped(strings_destroy) struct strings vacated = { 0 };
	struct error *err = NULL;
	for (size_t i = 0; i < saved->count && !err; i++) {
		const char *name = saved->sessions[i].config.name;
		scoped(control_reply_destroy) struct control_reply reply = { 0 };
		if (endpoint_state_of(name) != ENDPOINT_ALIVE ||
		    (err = client_describe_session(name, &reply)))
			continue;
		struct saved_session *replaced =
			array_push(ret_replaced->sessions, ret_replaced->count);
		session_config_copy(&replaced->config, &reply.session.config);
		replaced->is_started = reply.session.is_started;
	}
	for (size_t i = 0; i < ret_replaced->count; i++)
		if (ret_replaced->sessions[i].config.path)
			strings_add(&vacated, ret_replaced->sessions[i].config.path);
	for (const struct saved_session *session = saved->sessions;
	     !err && ret_replaced->count && session < saved->sessions + saved->count; session++)
		if ((err = client_check_session(&invocation->client, &session->config,
						session->is_started, &vacated)))
			err = error_context(err, "cannot load session '%s'", session->config.name);
	return err;
}

/* Sends a saved session's namesake a request that has no arguments. */
static struct error *ask(struct invocation *invocation, const struct saved_session *session,
			 enum request_kind kind)
{
	return client_ask(&invocation->client, session->config.name,
			  &(struct control_request){ .kind = kind }, NULL);
}

static struct error *launch(struct invocation *invocation, struct saved_session *session)
{
	const char *name = session->config.name;
	struct error *err = client_create_session(&invocation->client, &session->config);
	if (!err && session->is_started && (err = ask(invocation, session, REQUEST_START)))
		error_destroy(ask(invocation, session, REQUEST_DESTROY));
	return err ? error_context(err, "cannot load session '%s'", name) : NULL;
}

/*
 * Creates the destroyed sessions again after a failure that no check foresaw, such as a lack of
 * memory.
 */
static void recreate_replaced(struct invocation *invocation, const struct saved_sessions *replaced)
{
	for (struct saved_session *session = replaced->sessions;
	     session < replaced->sessions + replaced->count; session++) {
		if (endpoint_state_of(session->config.name) == ENDPOINT_ALIVE)
			continue;
		struct error *err = launch(invocation, session);
		invocation_warn(invocation,
				err ? error_context(err, "the session that was replaced is gone") :
				      error_new("session '%s' was destroyed, and has been created "
						"again as it was",
						session->config.name));
	}
}

/* Creates all of the saved sessions and triggers, or none of them. */
static struct error *restore(struct invocation *invocation, const struct saved_sessions *saved,
			     bool force)
{
	scoped(strings_destroy) struct strings triggers = { 0 };
	scoped(saved_sessions_destroy) struct saved_sessions replaced = { 0 };
	struct error *err = restore_triggers(invocation, &saved->triggers, &triggers);
	if (!err && force)
		err = check_replacement(invocation, saved, &replaced);
	bool has_passed_checks = !err;
	for (size_t i = 0; i < replaced.count && !err; i++)
		err = ask(invocation, &replaced.sessions[i], REQUEST_DESTROY);
	size_t made = 0;
	while (made < saved->count && !err && !(err = launch(invocation, &saved->sessions[made])))
		invocation_print(invocation, "Session %s has been loaded successfully",
				 saved->sessions[made++].config.name);
	for (size_t i = 0; err && i < made; i++)
		error_destroy(ask(invocation, &saved->sessions[i], REQUEST_DESTROY));
	for (size_t i = 0; err && i < triggers.count; i++)
		error_destroy(client_remove_trigger(&invocation->client, triggers.items[i]));
	if (err && has_passed_checks)
		recreate_replaced(invocation, &replaced);
	return err;
}

struct error *load_subcommand(struct invocation *invocation)
{
	struct file_arguments arguments = { 0 };
	scoped(saved_sessions_destroy) struct saved_sessions saved = { 0 };
	struct error *err = parse(invocation, &arguments, load_options);
	if (err || (err = read_all(invocation, &arguments, &saved)))
		return err;
	if ((arguments.name || arguments.url) && saved.count > 1)
		return error_usage(
			"--override-name and --override-url are for one session; name it");
	for (size_t i = 0; i < saved.count && !err; i++)
		err = apply_overrides(invocation, &arguments, &saved.sessions[i].config);
	if (err || (err = restore(invocation, &saved, arguments.force)))
		return err;
	if (!*invocation->args || arguments.all)
		invocation_print(invocation, "All sessions have been loaded successfully");
	return NULL;
}
