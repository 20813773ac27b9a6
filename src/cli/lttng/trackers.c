/* The commands that narrow a session to some processes, users or groups. */
#include <stdlib.h>

#include "cli/lttng/subcommands.h"

struct tracking {
	const char *lists[TRACKED_KINDS];
	bool all;
};

/* The ids may be joined to the option, be the next word, or be left out for --all. */
static struct error *name_kind(void *list, const char *value)
{
	*(const char **)list = value ? value : "";
	return NULL;
}

#define AT(member) offsetof(struct tracking, member)

static const struct option tracking_options[] = {
	{ 0, "vpid", "[=IDS]", "processes, by their ids in their own namespace", name_kind,
	  AT(lists[TRACKED_VPID]) },
	{ 0, "vuid", "[=IDS]", "users, by name or id", name_kind, AT(lists[TRACKED_VUID]) },
	{ 0, "vgid", "[=IDS]", "groups", name_kind, AT(lists[TRACKED_VGID]) },
	{ 'p', "pid", "[=IDS]", "with -k, processes by the machine's own ids", name_kind,
	  AT(lists[TRACKED_PID]) },
	{ 0, "uid", "[=IDS]", "the same for users", name_kind, AT(lists[TRACKED_UID]) },
	{ 0, "gid", "[=IDS]", "and for groups", name_kind, AT(lists[TRACKED_GID]) },
	{ 'a', "all", NULL, "all ids of those kinds", option_flag, AT(all) },
	{ 0 },
};

static void join_lists(char **args, struct strings *joined)
{
	for (; *args && args[1]; args++) {
		const struct option *option = tracking_options;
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

static struct error *change_one(struct tracker *tracker, enum tracked_id kind, const char *text,
				bool adds)
{
	uint32_t id;
	struct numbers *ids = &tracker->ids;
	struct error *err = tracked_parse(kind, text, &id);

	if (!err && numbers_have(ids, id) == adds)
		return error_new("%s %s is %s", tracked_names[kind], text,
				 adds ? "tracked already" : "not tracked");
	size_t kept = 0;
	for (size_t i = 0; i < ids->count; i++)
		if (ids->items[i] != id)
			ids->items[kept++] = ids->items[i];
	ids->count = kept;
	if (adds)
		*array_push(ids->items, ids->count) = id;
	tracker->is_restricted = true;
	return err;
}

static struct error *change(struct invocation *invocation, struct tracker *tracker,
			    enum tracked_id kind, const char *list, bool adds)
{
	if (*list && !adds && !tracker->is_restricted) {
		daemon_warn(error_new("every %s is tracked, so none can be taken out; track those "
				      "that are wanted",
				      tracked_names[kind]));
		return NULL;
	}
	scoped(strings_destroy) struct strings items = { 0 };
	if (*list)
		strings_split(&items, list);
	else
		*tracker = (struct tracker){ !adds, { tracker->ids.items, 0 } };
	struct error *err = NULL;
	for (size_t i = 0; i < items.count && !err; i++)
		err = change_one(tracker, kind, items.items[i], adds);
	invocation_say(invocation, "Session %s %s %s %s.", invocation->draft.name,
		       adds ? "tracks" : "no longer tracks",
		       *list ? tracked_names[kind] :
		       adds  ? "every" :
			       "any",
		       *list ? list : tracked_names[kind]);
	return err;
}

static struct error *check(const struct tracking *tracking, enum domain domain)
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
		     error_usage("say what to track by: --vpid, --vuid, --vgid, --pid, --uid or "
				 "--gid");
}

static struct error *run(struct invocation *invocation, bool adds, const char *description)
{
	struct tracking tracking = { 0 };
	enum domain domain = DOMAIN_APPLICATIONS;
	scoped(strings_destroy) struct strings joined = { 0 };
	join_lists(invocation->args, &joined);
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ "-u|-k OPTION...",
					      description,
					      0,
					      TAKES_SESSION | TAKES_DOMAIN,
					      { { "Options", tracking_options, &tracking } } });
	if (!err && !(err = invocation_domain(invocation, &domain)))
		err = check(&tracking, domain);
	if (!invocation_arrives(invocation, invocation->session_name, &err))
		return err;
	for (int kind = 0; kind < TRACKED_KINDS && !err; kind++) {
		// An application knows only the id in its own namespace.
		enum tracked_id own = domain == DOMAIN_KERNEL ? (enum tracked_id)kind :
								tracked_virtual(kind);
		if (tracking.lists[kind])
			err = change(invocation,
				     &invocation_draft(invocation)->trackers[domain][own], own,
				     tracking.lists[kind], adds);
	}
	return err ? err : invocation_apply(invocation);
}

struct error *track_subcommand(struct invocation *invocation)
{
	return run(invocation, true,
		   "Adds ids to a session's sets. Each set begins as all, and the first id "
		   "replaces\nthat. A process must be in every set.");
}

struct error *untrack_subcommand(struct invocation *invocation)
{
	return run(invocation, false, "Takes ids out of a session's sets.");
}
