#include "control/config/session_config.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <sys/param.h>

#include "base/escape.h"
#include "control/config/config_codec.h"
#include "runtime/event/count_cell.h"
#include "runtime/shm/ring.h"

const char *const domain_names[DOMAIN_COUNT] = { "user", "kernel" };
const char *const tracked_names[TRACKED_KINDS] = { "pid", "vpid", "uid", "vuid", "gid", "vgid" };
const char *const session_mode_names[SESSION_MODES] = { "normal", "snapshot", "live", "no-output" };
const char *const channel_attribute_names[CHANNEL_ATTRIBUTES] = {
	"subbuffer_size",      "subbuffer_count",  "switch_timer_interval",
	"read_timer_interval", "blocking_timeout", "monitor_timer_interval",
	"tracefile_size",      "tracefile_count",
};

struct error *tracked_id_parse(enum tracked_id kind, const char *text, uint32_t *ret)
{
	const struct passwd *user = tracked_virtual(kind) == TRACKED_VUID ? getpwnam(text) : NULL;
	const struct group *group = kind >= TRACKED_GID ? getgrnam(text) : NULL;
	char *end;
	unsigned long long id = strtoull(text, &end, 10);
	bool is_number = *text >= '0' && *text <= '9' && !*end && id < UINT32_MAX;
	*ret = is_number ? id : user ? user->pw_uid : group ? group->gr_gid : 0;
	return is_number || user || group ? NULL :
					    error_usage("'%s' is not a %s", text,
							kind < TRACKED_UID ? "process id" :
							kind < TRACKED_GID ? "user" :
									     "group");
}

void session_config_copy(struct session_config *into, const struct session_config *from)
{
	codec_copy(session_config_codec, into, from);
}

void session_config_destroy(struct session_config *config)
{
	session_config_codec(CODEC_FREER, config);
	*config = (struct session_config){ 0 };
}

uint64_t session_config_shortest_timer(const struct session_config *config,
				       enum channel_attribute timer)
{
	uint64_t period = UINT64_MAX;
	for (size_t i = 0; i < config->channel_count; i++)
		if (config->channels[i].attributes[timer])
			period = MIN(period, config->channels[i].attributes[timer]);
	return period;
}

struct error *name_check(const char *what, const char *name)
{
	scoped_text struct text safe = { 0 };
	escape_terminal(&safe, name, strlen(name));
	const char *flaw = !*name	      ? "it is empty" :
			   strchr(name, '/')  ? "it has a '/'" :
			   strstr(name, "..") ? "it has '..'" :
			   *name == '.'	      ? "it begins with '.'" :
			   safe.length != strlen(name) ?
					  "it has a control character, or is not UTF-8" :
			   safe.length > CONFIG_NAME_MAX ? "it is longer than 220 bytes" :
							   NULL;
	return flaw ? error_usage("'%.250s' cannot name a %s: %s", name, what, flaw) : NULL;
}

uint64_t channel_config_subbuffer_size(const struct channel_config *channel)
{
	uint64_t size = channel->attributes[CHANNEL_SUBBUFFER_SIZE];
	return size ? size : channel->domain == DOMAIN_KERNEL ? MIB : 512 * KIB;
}

uint64_t channel_config_subbuffer_count(const struct channel_config *channel)
{
	return channel->attributes[CHANNEL_SUBBUFFER_COUNT] ?
		       channel->attributes[CHANNEL_SUBBUFFER_COUNT] :
		       4;
}

bool channel_config_overwrites(const struct session_config *config,
			       const struct channel_config *channel)
{
	return channel->overwrites && !config->path;
}

struct error *channel_config_overwrite_warning(const struct session_config *config,
					       const struct channel_config *channel)
{
	return channel->overwrites == channel_config_overwrites(config, channel) ?
		       NULL :
		       error_new("session '%s' is written out as it goes, so a full buffer of "
				 "channel '%s' drops the newest events, and counts them; "
				 "--overwrite keeps the newest in a session with --snapshot",
				 config->name, channel->name);
}

static struct error *channel_check(const struct session_config *config,
				   const struct channel_config *channel)
{
	const uint64_t *attributes = channel->attributes;
	if (channel_config_find(config, channel->domain, channel->name) != channel)
		return error_usage("the session has two channels of that name");
	if (channel_config_subbuffer_size(channel) >
	    RING_SIZE_MAX / channel_config_subbuffer_count(channel))
		return error_usage("its sub-buffers together must not exceed 1G for each CPU");
	if (attributes[CHANNEL_BLOCKING_TIMEOUT] && channel->domain == DOMAIN_KERNEL)
		return error_usage(
			"only applications can wait for room; leave out --blocking-timeout");
	if (attributes[CHANNEL_BLOCKING_TIMEOUT] && channel->overwrites)
		return error_usage("a channel that overwrites never waits; give --discard, or "
				   "leave out --blocking-timeout");
	if (attributes[CHANNEL_FILE_COUNT] && !attributes[CHANNEL_FILE_SIZE])
		return error_usage("--tracefile-count needs --tracefile-size");
	if (attributes[CHANNEL_FILE_SIZE] && attributes[CHANNEL_FILE_SIZE] < 4 * KIB)
		return error_usage("--tracefile-size must be at least 4k");
	return NULL;
}

struct error *session_config_check(const struct session_config *config)
{
	struct error *err = name_check("session", config->name);
	if (!err && config->snapshots.name)
		err = name_check("snapshot", config->snapshots.name);
	if (!err && !config->path && (config->rotation_timer || config->rotation_size))
		err = error_usage("a session that only takes snapshots has nothing to rotate");
	for (const struct channel_config *channel = config->channels;
	     !err && channel < config->channels + config->channel_count; channel++)
		if (!(err = name_check("channel", channel->name)) &&
		    (err = channel_check(config, channel)))
			err = error_context(err, "channel '%s'", channel->name);
	for (const struct map_config *map = config->maps;
	     !err && map < config->maps + config->map_count; map++) {
		if (map_config_find(config, map->domain, map->name) != map)
			err = error_usage("there is a map channel '%s' already", map->name);
		else if (!map->max_keys || map->max_keys > COUNT_ROWS_MAX)
			err = error_usage("--max-key-count must be from 1 to %d", COUNT_ROWS_MAX);
		else if (map->is_per_process && map->domain == DOMAIN_KERNEL)
			err = error_usage("only a map channel of --type user can have "
					  "--buffer-ownership process");
		else
			err = name_check("map channel", map->name);
	}
	return err;
}

struct channel_config *channel_config_find(const struct session_config *config, enum domain domain,
					   const char *name)
{
	for (size_t i = 0; i < config->channel_count; i++)
		if (config->channels[i].domain == domain &&
		    strcmp(config->channels[i].name, name) == 0)
			return &config->channels[i];
	return NULL;
}

struct map_config *map_config_find(const struct session_config *config, enum domain domain,
				   const char *name)
{
	for (size_t i = 0; i < config->map_count; i++)
		if (config->maps[i].domain == domain && strcmp(config->maps[i].name, name) == 0)
			return &config->maps[i];
	return NULL;
}

struct channel_config *channel_config_add(struct session_config *config, enum domain domain,
					  const char *name)
{
	struct channel_config *channel = array_push(config->channels, config->channel_count);
	*channel = (struct channel_config){ xstrdup(name), domain,
					    .overwrites = config->mode == MODE_SNAPSHOT,
					    .attributes[CHANNEL_MONITOR_TIMER] =
						    MONITOR_TIMER_DEFAULT };
	return channel;
}

struct error *channel_config_add_context(struct channel_config *channel, const char *name)
{
	if (text_has_prefix(name, "$app"))
		return error_usage("'%s' is not supported: " NO_AGENTS, name);
	struct context_options choice = { 0 };
	struct error *err = contexts_parse(name, &choice);
	bool is_kernel = channel->domain == DOMAIN_KERNEL;
	const struct extra_contexts *extra = &choice.added.extra[channel->domain];
	int count = __builtin_popcountll(choice.added.set) + __builtin_popcount(choice.stacks) +
		    (int)extra->counter_count;
	if (!err &&
	    (count != 1 || choice.no_defaults ||
	     choice.added.extra[!channel->domain].counter_count ||
	     choice.added.set & ~(is_kernel ? CONTEXTS_OF_KERNEL : CONTEXTS_OF_APPLICATIONS) ||
	     (!is_kernel && choice.stacks & STACK_KERNEL)))
		err = error_usage("%s events have no context '%s'; 'weft add-context --list' shows "
				  "which have which",
				  is_kernel ? "the kernel's" : "applications'", name);
	name = choice.stacks == STACK_USER ? "callstack-user" :
	       choice.stacks		   ? "callstack-kernel" :
					     name;
	if (!err && !strings_have(&channel->contexts, name))
		strings_add(&channel->contexts, name);
	return err;
}
