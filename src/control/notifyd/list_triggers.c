/* The triggers, as `weft list-triggers` prints them. */

#include "base/facts.h"
#include "control/notifyd/notifyd_state.h"

static void put_subject(struct facts *facts, const struct subject *subject)
{
	facts_text(facts, "session", subject->session);
	facts_text(facts, "channel", subject->channel);
	if (subject->domains && __builtin_popcount(subject->domains) == 1)
		facts_text(facts, "domain", domain_names[__builtin_ctz(subject->domains)]);
}

static void put_condition(struct text *out, const struct trigger_config *trigger, bool json)
{
	text_printf(out, json ? ", \"condition\": {\"type\": \"%s\"" : "  condition: %s",
		    condition_names[trigger->condition]);
	struct facts facts = { out, json };
	put_subject(&facts, &trigger->subject);
	if (trigger->threshold_size != UINT64_MAX)
		facts_number(&facts, "threshold_size", trigger->threshold_size);
	if (trigger->threshold_ratio >= 0)
		text_printf(out, json ? ", \"threshold_ratio\": %g" : ", threshold_ratio: %g",
			    trigger->threshold_ratio);
	if (trigger->condition == CONDITION_EVENT) {
		text_puts(out, json ? ", \"rule\": {" : "\n    rule: ");
		rule_config_describe(out, &trigger->rule, json);
		text_puts(out, json ? "}" : "");
		facts_list(&facts, "captures", &trigger->captures);
	}
	text_puts(out, json ? "}" : "\n");
}

static void put_action(struct text *out, const struct action_config *action,
		       const struct held_action *held, bool json)
{
	text_printf(out, json ? "{\"type\": \"%s\"" : "  action: %s", action_names[action->kind]);
	struct facts facts = { out, json };
	put_subject(&facts, &action->subject);
	facts_text(&facts, "key", action->key);
	facts_text(&facts, "name", action->snapshot.name);
	facts_text(&facts, "path", action->snapshot.path);
	if (action->snapshot.max_size)
		facts_number(&facts, "max_size", action->snapshot.max_size);
	facts_text(&facts, "rate_policy", action->policy_text);
	facts_number(&facts, "errors", held->errors);
	facts_text(&facts, "last_error", held->last_error);
	text_puts(out, json ? "}" : "\n");
}

void notifyd_list(const struct notifyd *notifyd, struct text *out, bool json)
{
	for (const struct held_trigger *held = notifyd->triggers;
	     held < notifyd->triggers + notifyd->trigger_count; held++) {
		const struct trigger_config *trigger = &held->config;
		struct facts facts = { out, json };
		text_puts(out, json ? "{\"name\": " : "");
		facts_quote(&facts, trigger->name);
		if (trigger_config_needs_notifyd(trigger))
			facts_number(&facts, "hits", held->hits);
		if (trigger_config_needs_notifyd(trigger) && trigger->condition == CONDITION_EVENT)
			facts_number(&facts, "lost", notifyd->lost);
		text_puts(out, json ? "" : "\n");
		put_condition(out, trigger, json);
		text_puts(out, json ? ", \"actions\": [" : "");
		for (size_t i = 0; i < trigger->action_count; i++) {
			text_puts(out, json && i ? ", " : "");
			put_action(out, &trigger->actions[i], &held->actions[i], json);
		}
		text_puts(out, json ? "]}\n" : "");
	}
}
