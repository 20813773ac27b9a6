/* The subcommands for a session's channels and their contexts. */
#include <stdlib.h>

#include "cli/common/list_events.h"
#include "cli/lttng/lttng_words.h"
#include "cli/lttng/subcommands.h"

/* The options of `weft enable-channel`. */
struct channel_arguments {
	struct channels_request request;
	bool per_user, is_global;
};

/* Rounds a sub-buffer size or count up to a power of two, which is at least `least`. */
static struct error *round_up(uint64_t *number, uint64_t least)
{
	if (!*number)
		return error_usage(
			"a channel needs sub-buffers, so their size and count must be more than 0");
	uint64_t rounded = least;
	while (rounded < *number && rounded < UINT64_C(1) << 40)
		rounded *= 2;
	*number = rounded;
	return NULL;
}

static struct error *set_subbuffer_size(void *size, const char *value)
{
	struct error *err = size_parse(value, size);
	return err ? err : round_up(size, 4 * KIB);
}

static struct error *set_subbuffer_count(void *count, const char *value)
{
	struct error *err = option_count(count, value);
	return err ? err : round_up(count, 1);
}

static struct error *set_blocking(void *target, const char *value)
{
	*(uint64_t *)target = UINT64_MAX;
	return strcmp(value, "inf") == 0 ? NULL : option_microseconds(target, value);
}

/* Checks the value of an option of LTTng's that has no effect here. */
static struct error *check_value(const char *option, const char *choices, const char *value)
{
	struct error *err = NULL;
	option_choose(option, choices, value, &err);
	return err;
}

static struct error *check_output(void *unused UNUSED, const char *value)
{
	return check_value("output", "mmap|splice", value);
}

static struct error *check_allocation(void *unused UNUSED, const char *value)
{
	return check_value("buffer-allocation", "per-cpu|per-channel", value);
}

static struct error *check_preallocation(void *unused UNUSED, const char *value)
{
	return check_value("buffer-preallocation", "preallocate|on-demand", value);
}

static struct error *check_period(void *unused UNUSED, const char *value)
{
	return option_microseconds(&(uint64_t){ 0 }, value);
}

static struct error *check_reclaiming(void *unused UNUSED, const char *value)
{
	return text_has_prefix(value, "older-than:") ?
		       check_period(NULL, value + strlen("older-than:")) :
		       check_value("auto-reclaim-memory", "off|consumed|older-than:AGE", value);
}

static struct error *set_ownership(void *argument, const char *value)
{
	struct channel_arguments *arguments = argument;
	arguments->per_user |= strcmp(value, "user") == 0;
	arguments->request.is_per_process |= strcmp(value, "process") == 0;
	arguments->is_global |= strcmp(value, "system") == 0;
	return check_value("buffer-ownership", "user|process|system", value);
}

static struct error *check_attributes(const struct channel_arguments *arguments)
{
	enum domain domain = arguments->request.domain;
	if (arguments->request.discards && arguments->request.overwrites)
		return error_usage("give only one of --discard and --overwrite");
	if (domain == DOMAIN_KERNEL && (arguments->per_user || arguments->request.is_per_process))
		return error_usage("only applications' buffers can be a user's or a process's");
	if (domain != DOMAIN_KERNEL && arguments->is_global)
		return error_usage("only the kernel's buffers can be global");
	return NULL;
}

#define AT(member) .offset = offsetof(struct channel_arguments, member)

static const struct option attribute_options[] = {
	{ 0, "discard", NULL, option_flag, AT(request.discards) },
	{ 0, "overwrite", NULL, option_flag, AT(request.overwrites) },
	{ 0, "subbuf-size", "SIZE", set_subbuffer_size,
	  AT(request.attributes[CHANNEL_SUBBUFFER_SIZE]) },
	{ 0, "num-subbuf", "COUNT", set_subbuffer_count,
	  AT(request.attributes[CHANNEL_SUBBUFFER_COUNT]) },
	{ 0, "switch-timer", "PERIOD", option_microseconds,
	  AT(request.attributes[CHANNEL_SWITCH_TIMER]) },
	{ 0, "monitor-timer", "PERIOD", option_microseconds,
	  AT(request.attributes[CHANNEL_MONITOR_TIMER]) },
	{ 0, "blocking-timeout", "TIME|inf", set_blocking,
	  AT(request.attributes[CHANNEL_BLOCKING_TIMEOUT]) },
	{ 'C', "tracefile-size", "SIZE", option_size, AT(request.attributes[CHANNEL_FILE_SIZE]) },
	{ 'W', "tracefile-count", "COUNT", option_count,
	  AT(request.attributes[CHANNEL_FILE_COUNT]) },
	{ 0, "read-timer", "PERIOD", option_microseconds,
	  AT(request.attributes[CHANNEL_READ_TIMER]) },
	{ 0, "output", "TYPE", .apply = check_output },
	{ 0, "buffer-ownership", "MODEL", .apply = set_ownership },
	{ 0, "buffers-uid", NULL, option_flag, AT(per_user) },
	{ 0, "buffers-pid", NULL, option_flag, AT(request.is_per_process) },
	{ 0, "buffers-global", NULL, option_flag, AT(is_global) },
	{ 0, "watchdog-timer", "PERIOD", .apply = check_period },
	{ 0, "buffer-allocation", "POLICY", .apply = check_allocation },
	{ 0, "buffer-preallocation", "POLICY", .apply = check_preallocation },
	{ 0, "auto-reclaim-memory", "POLICY", .apply = check_reclaiming },
	{ 0 },
};

/* Parses the arguments, and finds the channels that the operand lists and their domain. */
static struct error *parse_channels(struct invocation *invocation, struct option_group own_options,
				    struct channels_request *ret)
{
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 1, TAKES_SESSION | TAKES_DOMAIN, { own_options } });
	if (err || !*invocation->args)
		return err ? err : error_usage("name the channel");
	strings_split(&ret->names, *invocation->args);
	return invocation_domain(invocation, &ret->domain);
}

static void announce_channels(struct invocation *invocation, enum domain domain,
			      const struct strings *names, const char *state)
{
	for (size_t i = 0; i < names->count; i++)
		invocation_print(invocation, "%s channel %s %s for session %s",
				 lttng_domain_name(domain), names->items[i], state,
				 invocation->session_name);
}

struct error *enable_channel_subcommand(struct invocation *invocation)
{
	struct channel_arguments arguments = { .request.attributes[CHANNEL_MONITOR_TIMER] =
						       MONITOR_TIMER_DEFAULT };
	struct channels_request *channels = &arguments.request;
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = parse_channels(
		invocation, (struct option_group){ attribute_options, &arguments }, channels);
	const struct control_request request = { REQUEST_ENABLE_CHANNELS, .channels = *channels };
	if (!err && !(err = check_attributes(&arguments)) &&
	    !(err = invocation_ask(invocation, &request, &reply))) {
		announce_channels(invocation, channels->domain, &reply.names, "enabled");
		if (reply.names.count < channels->names.count)
			invocation->status = EXIT_WARNING;
	}
	strings_destroy(&channels->names);
	return err;
}

struct error *disable_channel_subcommand(struct invocation *invocation)
{
	struct control_request request = { REQUEST_DISABLE_CHANNELS, .channels = { 0 } };
	struct channels_request *channels = &request.channels;
	struct error *err = parse_channels(invocation, (struct option_group){ 0 }, channels);
	if (!err && !(err = invocation_ask(invocation, &request, NULL)))
		announce_channels(invocation, channels->domain, &channels->names, "disabled");
	strings_destroy(&channels->names);
	return err;
}

struct context_arguments {
	struct strings types;
	bool lists;
};

static const struct option context_options[] = {
	{ 't', "type", "CONTEXT", option_add, .offset = offsetof(struct context_arguments, types) },
	{ 0, "list", NULL, option_flag, .offset = offsetof(struct context_arguments, lists) },
	{ 0 },
};

static struct error *add_contexts(struct invocation *invocation, const struct strings *types)
{
	enum domain domain;
	struct error *err = invocation_domain(invocation, &domain);
	if (!err && !types->count)
		err = error_usage("name a context with -t; --list shows them");
	const char *channel = invocation->channel;
	const struct control_request request = { REQUEST_ADD_CONTEXTS,
						 .contexts = { domain, (char *)channel, *types } };
	if (err || (err = invocation_ask(invocation, &request, NULL)))
		return err;
	for (size_t i = 0; i < types->count; i++)
		invocation_print(invocation, "%s context %s added to %s%s",
				 lttng_domain_name(domain), types->items[i],
				 channel ? "channel " : "all channels", channel ? channel : "");
	return NULL;
}

struct error *add_context_subcommand(struct invocation *invocation)
{
	struct context_arguments arguments = { 0 };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 0,
					      TAKES_SESSION | TAKES_DOMAIN | TAKES_CHANNEL,
					      { { context_options, &arguments } } });
	if (!err && arguments.lists)
		list_contexts(&invocation->out, false);
	else if (!err)
		err = add_contexts(invocation, &arguments.types);
	strings_destroy(&arguments.types);
	return err;
}

struct error *reclaim_memory_subcommand(struct invocation *invocation UNUSED)
{
	return error_usage("reclaim-memory is not supported: a channel's buffers keep their size "
			   "until its session ends");
}
