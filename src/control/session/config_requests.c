#include "control/session/config_requests.h"

#include <inttypes.h>

#include "base/nearest_name.h"
#include "control/api/error_code.h"
#include "kernel/attach/running_kernel.h"
#include "output/output.h"

static struct error *find_channel(struct session_config *draft, enum domain domain,
				  const char *name, struct channel_config **ret)
{
	if ((*ret = channel_config_find(draft, domain, name)))
		return NULL;
	struct nearest_name nearest = { .typed = name };
	for (size_t i = 0; i < draft->channel_count; i++)
		if (draft->channels[i].domain == domain)
			nearest_consider(&nearest, draft->channels[i].name);
	struct error *err = control_error(CONTROL_NO_CHANNEL, "session '%s' has no %s channel '%s'",
					  draft->name, domain_names[domain], name);
	return nearest_advise(&nearest, err, "'weft status' shows its channels");
}

/* Returns the session's first channel in a domain, or NULL. */
static struct channel_config *first_channel(struct session_config *draft, enum domain domain)
{
	for (size_t i = 0; i < draft->channel_count; i++)
		if (draft->channels[i].domain == domain)
			return &draft->channels[i];
	return NULL;
}

static struct error *check_privileges(enum domain domain)
{
	return domain == DOMAIN_KERNEL ? kernel_check_privileges() : NULL;
}

static struct error *enable_channel(struct session_config *draft,
				    const struct channels_request *wanted, const char *name,
				    struct control_reply *reply)
{
	struct channel_config *channel = channel_config_find(draft, wanted->domain, name);
	if (channel && !channel->is_disabled) {
		control_reply_warn(
			reply,
			error_new(
				"channel '%s' is enabled already, and its attributes cannot change",
				name));
		return NULL;
	}
	strings_add(&reply->names, name);
	if (channel) {
		channel->is_disabled = false;
		return NULL;
	}
	channel = channel_config_add(draft, wanted->domain, name);
	memcpy(channel->attributes, wanted->attributes, sizeof(channel->attributes));
	channel->overwrites = wanted->overwrites || (channel->overwrites && !wanted->discards);
	struct error *warning = channel_config_overwrite_warning(draft, channel);
	if (warning)
		control_reply_warn(reply, warning);
	return check_privileges(wanted->domain);
}

static struct error *enable_channels(struct session_config *draft,
				     const struct channels_request *wanted,
				     struct control_reply *reply)
{
	if (wanted->is_per_process)
		control_reply_warn(
			reply, error_new("weft keeps buffers for each user, not for each process, "
					 "so the trace is in ust/uid and not in ust/pid; 'weft "
					 "add-context -u -t vpid' tells processes apart"));
	struct error *err = NULL;
	for (size_t i = 0; i < wanted->names.count && !err; i++)
		err = enable_channel(draft, wanted, wanted->names.items[i], reply);
	return err;
}

static struct error *disable_channels(struct session_config *draft,
				      const struct channels_request *wanted)
{
	for (size_t i = 0; i < wanted->names.count; i++) {
		struct channel_config *channel;
		struct error *err =
			find_channel(draft, wanted->domain, wanted->names.items[i], &channel);
		if (err)
			return err;
		channel->is_disabled = true;
	}
	return NULL;
}

static struct error *add_contexts(struct session_config *draft,
				  const struct contexts_request *wanted)
{
	struct channel_config *named = NULL;
	struct error *err = NULL;
	if (wanted->channel)
		err = find_channel(draft, wanted->domain, wanted->channel, &named);
	else if (!first_channel(draft, wanted->domain))
		channel_config_add(draft, wanted->domain, CHANNEL_DEFAULT);
	for (size_t i = 0; i < draft->channel_count; i++) {
		struct channel_config *channel = &draft->channels[i];
		if (channel->domain != wanted->domain || (named && channel != named))
			continue;
		for (size_t j = 0; j < wanted->names.count && !err; j++)
			err = channel_config_add_context(channel, wanted->names.items[j]);
	}
	return err ? err : check_privileges(wanted->domain);
}

/* Finds the domains that a rule is for. The request's domains can only narrow a selector's own. */
static struct error *find_domains(const struct rules_request *request,
				  const struct rule_config *rule, unsigned *ret)
{
	*ret = request->domains;
	struct error *err = rule->type == RULE_SELECTOR ? selector_domains(rule->name, ret) : NULL;
	*ret &= request->domains ? request->domains : ALL_DOMAINS;
	return err || *ret ? err :
			     error_usage("'%s' selects nothing in that domain; leave out -u and -k",
					 rule->name);
}

static void report_rule(struct control_reply *reply, const struct channel_config *channel,
			const struct rule_config *rule)
{
	struct changed_rule *changed = array_push(reply->rules.items, reply->rules.count);
	changed->domain = channel->domain;
	rule_config_copy(&changed->config, rule);
}

/* Finds or creates the channel for a new rule. `name` is NULL for the default channel. */
static struct error *choose_channel(struct session_config *draft, enum domain domain,
				    const char *name, struct channel_config **ret)
{
	if ((*ret = channel_config_find(draft, domain, name ? name : CHANNEL_DEFAULT)))
		return NULL;
	const struct channel_config *other = name ? NULL : first_channel(draft, domain);
	if (other)
		return control_error(
			CONTROL_CHANNEL_NEEDED,
			"session '%s' has channels of its own, such as '%s'; name one with -c",
			draft->name, other->name);
	*ret = channel_config_add(draft, domain, name ? name : CHANNEL_DEFAULT);
	return NULL;
}

static struct error *enable_rule(struct channel_config *channel, const struct rule_config *wanted,
				 struct control_reply *reply)
{
	if (channel->domain != DOMAIN_KERNEL && wanted->type != RULE_TRACEPOINT &&
	    wanted->type != RULE_SELECTOR)
		return error_usage("a %s rule is only for the kernel",
				   rule_type_names[wanted->type]);
	size_t index = 0;
	while (index < channel->rule_count && !rule_config_equals(&channel->rules[index], wanted))
		index++;
	if (index == channel->rule_count)
		rule_config_copy(array_push(channel->rules, channel->rule_count), wanted);
	else if (!channel->rules[index].is_disabled)
		return control_error(
			CONTROL_RULE_EXISTS,
			"channel '%s' has that rule for '%s' already, and it is enabled",
			channel->name, wanted->name);
	channel->rules[index].is_disabled = false;
	channel->rules[index].is_new = true;
	report_rule(reply, channel, &channel->rules[index]);
	return NULL;
}

static struct error *enable_rules(struct session_config *draft, const struct rules_request *wanted,
				  struct control_reply *reply)
{
	struct error *err = NULL;
	for (size_t i = 0; i < wanted->count && !err; i++) {
		unsigned domains;
		err = find_domains(wanted, &wanted->items[i], &domains);
		for (int domain = 0; domain < DOMAIN_COUNT && !err; domain++) {
			struct channel_config *channel;
			if (domains & DOMAIN_BIT(domain) &&
			    !(err = choose_channel(draft, domain, wanted->channel, &channel)))
				err = enable_rule(channel, &wanted->items[i], reply);
		}
	}
	return err;
}

/* Disables the rules that have exactly this name, or all rules if `name` is NULL. */
static struct error *disable_named(struct session_config *draft,
				   const struct rules_request *request, unsigned domains,
				   const char *name, struct control_reply *reply)
{
	size_t before = reply->rules.count;
	struct error *err = NULL;
	for (int domain = 0; domain < DOMAIN_COUNT; domain++) {
		struct channel_config *channel = NULL;
		if (domains & DOMAIN_BIT(domain))
			error_keep_first(&err, find_channel(draft, domain,
							    request->channel ? request->channel :
									       CHANNEL_DEFAULT,
							    &channel));
		for (size_t i = 0; channel && i < channel->rule_count; i++) {
			struct rule_config *rule = &channel->rules[i];
			if ((name && strcmp(rule->name, name) != 0) ||
			    (request->types && !(request->types >> rule->type & 1)))
				continue;
			rule->is_disabled = true;
			report_rule(reply, channel, rule);
		}
	}
	// A selector for both domains needs the channel in only one of them.
	if (reply->rules.count > before)
		error_destroy(take_ptr(&err));
	else if (!err && name)
		err = control_error(CONTROL_NO_RULE,
				    "no rule has exactly the name '%s'; 'weft status' shows them, "
				    "and --exclude leaves one event out of a pattern",
				    name);
	return err;
}

static struct error *disable_rules(struct session_config *draft, const struct rules_request *wanted,
				   struct control_reply *reply)
{
	struct error *err =
		wanted->all ? disable_named(draft, wanted, wanted->domains, NULL, reply) : NULL;
	for (size_t i = 0; i < wanted->count && !err; i++) {
		unsigned domains;
		if (!(err = find_domains(wanted, &wanted->items[i], &domains)))
			err = disable_named(draft, wanted, domains, wanted->items[i].name, reply);
	}
	return err;
}

static struct error *change_id(struct id_tracker *tracker, enum tracked_id kind, const char *text,
			       bool adds)
{
	uint32_t id;
	struct number_list *ids = &tracker->ids;
	struct error *err = tracked_id_parse(kind, text, &id);
	if (err)
		return err;
	if (number_list_has(ids, id) == adds)
		return control_error(adds ? CONTROL_ID_TRACKED : CONTROL_ID_NOT_TRACKED,
				     "%s %s is %s", tracked_names[kind], text,
				     adds ? "tracked already" : "not tracked");
	size_t kept = 0;
	for (size_t i = 0; i < ids->count; i++)
		if (ids->items[i] != id)
			ids->items[kept++] = ids->items[i];
	ids->count = kept;
	if (adds)
		*array_push(ids->items, ids->count) = id;
	tracker->is_restricted = true;
	return NULL;
}

static struct error *change_trackers(struct session_config *draft,
				     const struct tracking_request *wanted, bool adds,
				     struct control_reply *reply)
{
	struct error *err = NULL;
	for (int given = 0; given < TRACKED_KINDS && !err; given++) {
		if (!(wanted->kinds >> given & 1))
			continue;
		enum tracked_id kind = tracked_in_domain(given, wanted->domain);
		struct id_tracker *tracker = &draft->trackers[wanted->domain][kind];
		const struct strings *ids = &wanted->ids[given];
		if (ids->count && !adds && !tracker->is_restricted) {
			control_reply_warn(reply,
					   error_new("every %s is tracked, so none can be taken "
						     "out; track those that are wanted",
						     tracked_names[kind]));
			continue;
		}
		if (!ids->count)
			*tracker = (struct id_tracker){ !adds, { tracker->ids.items, 0 } };
		for (size_t i = 0; i < ids->count && !err; i++)
			err = change_id(tracker, kind, ids->items[i], adds);
		reply->changed_trackers |= 1U << given;
	}
	return err;
}

struct error *snapshot_output_override(struct snapshot_output *output,
				       const struct snapshot_request *request)
{
	if (request->output.name)
		string_set(&output->name, request->output.name);
	if (request->output.path)
		string_set(&output->path, request->output.path);
	if (request->has_max_size)
		output->max_size = request->output.max_size;
	return request->output.name ? name_check("snapshot", request->output.name) : NULL;
}

struct error *check_takes_snapshots(const struct session_config *config)
{
	if (!config->path)
		return NULL;
	return control_error(CONTROL_WRONG_MODE,
			     "session '%s' takes no snapshots; create one with --snapshot",
			     config->name);
}

static struct error *add_snapshot_output(struct session_config *draft,
					 const struct snapshot_request *wanted,
					 struct control_reply *reply)
{
	struct snapshot_output *output = &draft->snapshots;
	struct error *err = check_takes_snapshots(draft);
	if (err)
		return err;
	if (!wanted->output.path)
		return error_usage("give the directory for the snapshots");
	if (output->name)
		return control_error(CONTROL_SNAPSHOT_OUTPUT_EXISTS,
				     "session '%s' has a snapshot output already; remove it with "
				     "'weft snapshot del-output %s'",
				     draft->name, output->name);
	output->name = xasprintf("snapshot-%" PRIu64, ++output->id);
	err = snapshot_output_override(output, wanted);
	codec_copy(snapshot_output_codec, &reply->output, output);
	return err;
}

static struct error *remove_snapshot_output(struct session_config *draft, const char *which,
					    struct control_reply *reply)
{
	struct snapshot_output *output = &draft->snapshots;
	scoped_free char *id = xasprintf("%" PRIu64, output->id);
	if (!output->name || (!string_equal(which, output->name) && !string_equal(which, id)))
		return control_error(
			CONTROL_NO_SNAPSHOT_OUTPUT,
			"give the output's id or name, as 'weft snapshot list-output' shows it");
	reply->output = *output;
	*output = (struct snapshot_output){ .id = reply->output.id };
	return NULL;
}

static struct error *change_schedules(struct session_config *draft,
				      const struct schedules_request *wanted, bool enables)
{
	static const char *const names[SCHEDULE_KINDS] = { "timer", "size" };
	uint64_t *const amounts[SCHEDULE_KINDS] = { &draft->rotation_timer, &draft->rotation_size };
	for (int kind = 0; kind < SCHEDULE_KINDS; kind++) {
		if (!wanted->is_given[kind])
			continue;
		if (enables && *amounts[kind])
			return control_error(CONTROL_SCHEDULE_EXISTS,
					     "session '%s' rotates already by %s", draft->name,
					     names[kind]);
		if (!enables && !*amounts[kind])
			return control_error(CONTROL_NO_SCHEDULE,
					     "session '%s' does not rotate by %s", draft->name,
					     names[kind]);
		*amounts[kind] = enables ? wanted->amounts[kind] : 0;
		if (enables && !*amounts[kind])
			return error_usage("--%s must be more than 0", names[kind]);
	}
	return NULL;
}

static struct error *add_map(struct session_config *draft, struct map_config map,
			     struct control_reply *reply)
{
	map.name = string_copy(map.name);
	for (unsigned number = 0; !map.name; number++) {
		scoped_free char *name = xasprintf("map%u", number);
		map.name = map_config_find(draft, map.domain, name) ? NULL : take_ptr(&name);
	}
	*array_push(draft->maps, draft->map_count) = map;
	reply->name = xstrdup(map.name);
	return check_privileges(map.domain);
}

struct error *config_handle_request(struct session_config *draft,
				    const struct control_request *request,
				    struct control_reply *reply)
{
	enum request_kind kind = request->kind;
	switch (kind) {
	case REQUEST_ENABLE_CHANNELS:
		return enable_channels(draft, &request->channels, reply);
	case REQUEST_DISABLE_CHANNELS:
		return disable_channels(draft, &request->channels);
	case REQUEST_ADD_CONTEXTS:
		return add_contexts(draft, &request->contexts);
	case REQUEST_ENABLE_RULES:
		return enable_rules(draft, &request->rules, reply);
	case REQUEST_DISABLE_RULES:
		return disable_rules(draft, &request->rules, reply);
	case REQUEST_TRACK:
	case REQUEST_UNTRACK:
		return change_trackers(draft, &request->tracking, kind == REQUEST_TRACK, reply);
	case REQUEST_ADD_SNAPSHOT_OUTPUT:
		return add_snapshot_output(draft, &request->snapshot, reply);
	case REQUEST_REMOVE_SNAPSHOT_OUTPUT:
		return remove_snapshot_output(draft, request->snapshot.output.name, reply);
	case REQUEST_ENABLE_SCHEDULES:
	case REQUEST_DISABLE_SCHEDULES:
		return change_schedules(draft, &request->schedules,
					kind == REQUEST_ENABLE_SCHEDULES);
	case REQUEST_ADD_MAP:
		return add_map(draft, request->map, reply);
	default:
		return control_error(CONTROL_BAD_MESSAGE, "that request is not for a session");
	}
}
