/* The subcommands for triggers, which the notification daemon holds. */
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "cli/common/exclusions.h"
#include "cli/common/results.h"
#include "cli/common/terminal.h"
#include "cli/lttng/subcommands.h"
#include "control/config/trigger_store.h"

static const struct option json_options[] = {
	{ 0, "json", NULL, .apply = option_flag },
	{ 0 },
};

struct error *add_trigger_subcommand(struct invocation *invocation)
{
	scoped(trigger_config_destroy) struct trigger_config trigger;
	scoped_free char *name = NULL;
	struct error *err = trigger_config_parse(&trigger, invocation->directory, invocation->args);
	if (err || (err = exclusions_check(&trigger.rule)) ||
	    (err = client_add_trigger(&invocation->client,
				      &(struct trigger_request){ trigger, false }, &name)))
		return err;
	invocation_print(invocation, "Added trigger `%s`.", name);
	return NULL;
}

struct error *remove_trigger_subcommand(struct invocation *invocation)
{
	static const struct option options[] = {
		{ 0, "owner-uid", "UID", .apply = option_owner_uid },
		{ 0 },
	};
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 1, .groups = { { options, NULL } } });
	if (err || !*invocation->args)
		return err ? err : error_usage("name the trigger");
	invocation_print(invocation, "Removed trigger `%s`.", *invocation->args);
	return client_remove_trigger(&invocation->client, *invocation->args);
}

static void put_target(struct document *document, const struct trigger_target *target)
{
	document_text(document, "session", target->session);
	document_text(document, "channel", target->channel);
	if (target->domains && __builtin_popcount(target->domains) == 1)
		document_text(document, "domain", domain_names[__builtin_ctz(target->domains)]);
}

static void put_condition(struct document *document, const struct trigger_config *trigger)
{
	document_open_object(document, "condition");
	document_plain(document, "\n  condition: ");
	document_title(document, "type", condition_names[trigger->condition]);
	put_target(document, &trigger->target);
	if (trigger->threshold_size != UINT64_MAX)
		document_unsigned(document, "threshold_size", trigger->threshold_size);
	if (trigger->threshold_ratio >= 0)
		document_number(document, "threshold_ratio", "%g", trigger->threshold_ratio);
	if (trigger->condition == CONDITION_EVENT) {
		document_open_object(document, "rule");
		document_plain(document, "\n    rule: ");
		rule_config_describe(document, &trigger->rule);
		document_close(document);
		scoped(strings_destroy) struct strings captures = { 0 };
		for (size_t i = 0; i < trigger->base.captures.count; i++)
			strings_add(&captures, trigger->base.captures.items[i].text);
		document_strings(document, "captures", &captures);
	}
	document_close(document);
}

static void put_action(struct document *document, const struct action *action)
{
	document_open_object(document, NULL);
	document_plain(document, "\n  action: ");
	document_title(document, "type", action_name(action->kind, SYNTAX_ADD_TRIGGER));
	put_target(document, &action->target);
	document_text(document, "key", action->key);
	document_text(document, "name", action->snapshot.name);
	document_text(document, "path", action->snapshot.path);
	if (action->snapshot.max_size)
		document_unsigned(document, "max_size", action->snapshot.max_size);
	document_text(document, "rate_policy", action->policy_text);
	document_unsigned(document, "errors", action->errors);
	document_text(document, "last_error", action->last_error);
	document_close(document);
}

static void put_triggers(struct document *document, const struct trigger_list *list)
{
	for (size_t at = 0; at < list->configs.count; at++) {
		const struct trigger_config *trigger = &list->configs.items[at];
		document_open_object(document, NULL);
		document_title(document, "name", trigger->base.name);
		if (trigger_config_needs_notifyd(trigger))
			document_unsigned(document, "hits", trigger->base.policy.hits);
		if (trigger_config_needs_notifyd(trigger) && trigger->condition == CONDITION_EVENT)
			document_unsigned(document, "lost", list->lost);
		put_condition(document, trigger);
		document_open_list(document, "actions");
		for (size_t i = 0; i < trigger->base.action_count; i++)
			put_action(document, &trigger->base.actions[i]);
		document_close(document);
		document_close(document);
	}
}

struct error *list_triggers_subcommand(struct invocation *invocation)
{
	bool json = false;
	scoped(trigger_configs_destroy) struct trigger_configs stored = { 0 };
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ 0, .groups = { { json_options, &json } } });
	// With no triggers, there is no need to start the daemon.
	if (err || (err = trigger_configs_load(&stored)) || !stored.count)
		return err;
	const struct control_request request = { .kind = REQUEST_LIST_TRIGGERS };
	scoped(control_reply_destroy) struct control_reply reply;
	if ((err = client_ask(&invocation->client, NOTIFYD_ENDPOINT, &request, &reply)))
		return err;
	struct document document = document_json_or_plain(&invocation->out, json);
	put_triggers(&document, &reply.triggers);
	return NULL;
}

/* Copies notifications to standard output, until that or the connection is closed. */
static struct error *print_notifications(struct control_call *call)
{
	enum { READ_SIZE = 65536 };
	struct results results;
	struct error *err = results_open(&results, NULL);
	text_add(&results.text, call->in.data, call->in.length);
	struct pollfd fds[] = { { call->fd, POLLIN, 0 }, { results.fd, 0, 0 } };
	for (results_flush(&results);
	     !err && !results.write_error && poll(fds, COUNT_OF(fds), -1) >= 0 && !fds[1].revents;
	     results_flush(&results)) {
		ssize_t got = recv(call->fd, text_reserve(&results.text, READ_SIZE), READ_SIZE, 0);
		if (got > 0)
			results.text.length += got;
		else if (!got || errno != EAGAIN)
			err = error_new(NOTIFYD_DESCRIPTION
					" has ended; any command for triggers starts it again");
	}
	error_keep_first(&err, results_close(&results));
	return err;
}

struct error *listen_subcommand(struct invocation *invocation)
{
	bool json = false;
	struct error *err = invocation_parse(
		invocation, &(struct syntax){ UINT32_MAX, .groups = { { json_options, &json } } });
	if (err)
		return err;
	struct subscription_request subscription = { { invocation->args, 0 }, json };
	while (invocation->args[subscription.triggers.count])
		subscription.triggers.count++;
	scoped(control_call_destroy) struct control_call call;
	if ((err = client_subscribe(&invocation->client, &subscription, &call)))
		return err;
	print_note("listening; press Ctrl-C to stop");
	return print_notifications(&call);
}
