/* The subcommands that restrict a session to some processes, users or groups. */
#include <stdlib.h>

#include "cli/lttng/subcommands.h"

struct tracker_arguments {
	/* For each kind of id: a list with commas, "" for an option without one, or NULL. */
	const char *lists[TRACKED_KINDS];
	bool all;
};

#define AT(member) .offset = offsetof(struct tracker_arguments, member)

/* The ids may be joined to the option, be the next word, or be left out for --all. */
static const struct option tracker_options[] = {
	{ 0, "vpid", "[=IDS]", option_text, AT(lists[TRACKED_VPID]) },
	{ 0, "vuid", "[=IDS]", option_text, AT(lists[TRACKED_VUID]) },
	{ 0, "vgid", "[=IDS]", option_text, AT(lists[TRACKED_VGID]) },
	{ 'p', "pid", "[=IDS]", option_text, AT(lists[TRACKED_PID]) },
	{ 0, "uid", "[=IDS]", option_text, AT(lists[TRACKED_UID]) },
	{ 0, "gid", "[=IDS]", option_text, AT(lists[TRACKED_GID]) },
	{ 'a', "all", NULL, option_flag, AT(all) },
	{ 0 },
};

/*
 * LTTng also takes a list of ids as a word of its own after its option. This turns each such word
 * into "--OPTION=IDS". `joined` owns the new words.
 */
static void join_lists(char **args, struct strings *joined)
{
	for (; *args && args[1]; args++) {
		const struct option *option = tracker_options;
		while (option->value &&
		       !(text_has_prefix(*args, "--") && strcmp(*args + 2, option->name) == 0) &&
		       !(option->letter && strcmp(*args, "-p") == 0))
			option++;
		if (!option->value || *args[1] == '-')
			continue;
		args++;
		*args = *array_push(joined->items, joined->count) =
			xasprintf("--%s=%s", option->name, *args);
	}
}

static struct error *change(struct invocation *invocation, const struct tracker_arguments *tracking,
			    enum domain domain, bool adds)
{
	struct control_request request = { adds ? REQUEST_TRACK : REQUEST_UNTRACK,
					   .tracking = { .domain = domain } };
	for (int kind = 0; kind < TRACKED_KINDS; kind++) {
		request.tracking.kinds |= (tracking->lists[kind] != NULL) << kind;
		if (tracking->lists[kind] && *tracking->lists[kind])
			strings_split(&request.tracking.ids[kind], tracking->lists[kind]);
	}
	scoped(control_reply_destroy) struct control_reply reply = { 0 };
	struct error *err = invocation_ask(invocation, &request, &reply);
	control_request_codec(CODEC_FREER, &request);
	for (int kind = 0; kind < TRACKED_KINDS && !err; kind++) {
		const char *list = tracking->lists[kind];
		if (!list || !(reply.changed_trackers >> kind & 1))
			continue;
		const char *name = tracked_names[tracked_in_domain(kind, domain)];
		const char *all = adds ? "every" : "any";
		invocation_print(invocation, "Session %s %s %s %s.", invocation->session_name,
				 adds ? "tracks" : "no longer tracks", *list ? name : all,
				 *list ? list : name);
	}
	return err;
}

static struct error *check(const struct tracker_arguments *tracking, enum domain domain)
{
	bool any = false;
	for (int kind = 0; kind < TRACKED_KINDS; kind++) {
		const char *list = tracking->lists[kind];
		any |= list != NULL;
		if (list && !*list != tracking->all)
			return error_usage("--%s takes either some ids, or --all",
					   tracked_names[kind]);
		if (list && domain != DOMAIN_KERNEL && (kind == TRACKED_UID || kind == TRACKED_GID))
			return error_usage("--%s needs -k; applications have --v%s",
					   tracked_names[kind], tracked_names[kind]);
	}
	return any ? NULL :
		     error_usage(
			     "say what to track by: --vpid, --vuid, --vgid, --pid, --uid or --gid");
}

static struct error *run(struct invocation *invocation, bool adds)
{
	struct tracker_arguments tracking = { 0 };
	enum domain domain = DOMAIN_APPLICATIONS;
	scoped(strings_destroy) struct strings joined = { 0 };
	join_lists(invocation->args, &joined);
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 0,
					      TAKES_SESSION | TAKES_DOMAIN,
					      { { tracker_options, &tracking } } });
	if (!err && !(err = invocation_domain(invocation, &domain)))
		err = check(&tracking, domain);
	return err ? err : change(invocation, &tracking, domain, adds);
}

struct error *track_subcommand(struct invocation *invocation)
{
	return run(invocation, true);
}

struct error *untrack_subcommand(struct invocation *invocation)
{
	return run(invocation, false);
}
