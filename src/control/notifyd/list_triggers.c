#include "control/notifyd/list_triggers.h"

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

void list_triggers(const struct trigger_table *table, uint64_t lost, struct document *document)
{
	for (size_t at = 0; at < table->count; at++) {
		const struct trigger_config *trigger = &table->entries[at].config;
		document_open_object(document, NULL);
		document_title(document, "name", trigger->base.name);
		if (trigger_config_needs_notifyd(trigger))
			document_unsigned(document, "hits", trigger->base.policy.hits);
		if (trigger_config_needs_notifyd(trigger) && trigger->condition == CONDITION_EVENT)
			document_unsigned(document, "lost", lost);
		put_condition(document, trigger);
		document_open_list(document, "actions");
		for (size_t i = 0; i < trigger->base.action_count; i++)
			put_action(document, &trigger->base.actions[i]);
		document_close(document);
		document_close(document);
	}
}
