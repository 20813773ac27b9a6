#include "trigger/trigger.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/nearest_name.h"
#include "base/path.h"
#include "base/units.h"

#define EXEC_WORD "exec:"

struct error *rate_policy_parse(const char *text, struct rate_policy *ret)
{
	static const char *const words[] = { [POLICY_EVERY] = "every:",
					     [POLICY_ONCE_AFTER] = "once-after:",
					     [POLICY_AT_MOST_EVERY] = "at-most-every:" };
	for (ret->kind = 0; ret->kind < COUNT_OF(words); ret->kind++) {
		if (!text_has_prefix(text, words[ret->kind]))
			continue;
		const char *amount = text + strlen(words[ret->kind]);
		if (ret->kind == POLICY_AT_MOST_EVERY)
			return duration_parse(amount, &ret->amount);
		char *end;
		errno = 0;
		ret->amount = strtoull(amount, &end, 10);
		return *amount >= '1' && *amount <= '9' && !*end && !errno ?
			       NULL :
			       error_usage("'%s' needs a number from 1 up", text);
	}
	return error_usage(
		"'%s' is not a rate policy; use every:N, once-after:N or at-most-every:DURATION",
		text);
}

bool rate_policy_passes(struct rate_policy *policy, uint64_t time)
{
	policy->hits++;
	if (policy->kind == POLICY_EVERY)
		return !policy->amount || policy->hits % policy->amount == 0;
	if (policy->kind == POLICY_ONCE_AFTER)
		return policy->hits == policy->amount;
	if (time < policy->next_allowed)
		return false;
	policy->next_allowed = time + policy->amount;
	return true;
}

const char *action_name(enum action_kind kind, enum action_syntax syntax)
{
	static const char *const names[ACTION_KINDS][ACTION_SYNTAXES] = {
		[ACTION_NOTIFY] = { "notify", "notify" },
		[ACTION_START] = { "start", "start-session" },
		[ACTION_STOP] = { "stop", "stop-session" },
		[ACTION_ROTATE] = { "rotate", "rotate-session" },
		[ACTION_SNAPSHOT] = { "snapshot", "snapshot-session" },
		[ACTION_INCREMENT] = { NULL, "incr-map-value" },
		[ACTION_EXEC] = { EXEC_WORD, NULL },
	};
	return names[kind][syntax];
}

static struct error *add_program(struct trigger *trigger, const char *name)
{
	scoped_free char *path = strchr(name, '/') ? xstrdup(name) : program_find(name);
	struct stat info;
	if (!path || stat(path, &info) < 0 || !S_ISREG(info.st_mode) || access(path, X_OK) < 0)
		return error_usage("'%s' is not a program that can be run; " EXEC_WORD
				   " takes one program, with no arguments and no shell",
				   name);
	*array_push(trigger->actions, trigger->action_count) =
		(struct action){ ACTION_EXEC, .program = take_ptr(&path) };
	return NULL;
}

struct error *trigger_add_action(struct trigger *trigger, enum action_syntax syntax,
				 const char *text)
{
	if (syntax == SYNTAX_RECORD && text_has_prefix(text, EXEC_WORD))
		return add_program(trigger, text + strlen(EXEC_WORD));
	struct nearest_name nearest = { .typed = text };
	for (enum action_kind kind = 0; kind < ACTION_KINDS; kind++) {
		const char *name = action_name(kind, syntax);
		if (name && strcmp(text, name) == 0) {
			array_push(trigger->actions, trigger->action_count)->kind = kind;
			return NULL;
		}
		if (name)
			nearest_consider(&nearest, name);
	}
	return nearest_advise(&nearest, error_usage("'%s' is not an action", text),
			      syntax == SYNTAX_RECORD ?
				      "use notify, snapshot, start, stop, rotate or exec:PROGRAM" :
				      "'weft add-trigger --help' lists them");
}

struct error *trigger_add_capture(struct trigger *trigger, const char *expression)
{
	struct error *err = formulas_add(&trigger->captures, expression);
	return err ? error_context(err, "--capture") : NULL;
}

bool trigger_has_action(const struct trigger *trigger, enum action_kind kind)
{
	for (size_t i = 0; i < trigger->action_count; i++)
		if (trigger->actions[i].kind == kind)
			return true;
	return false;
}

void trigger_destroy(struct trigger *trigger)
{
	for (size_t i = 0; i < trigger->action_count; i++) {
		struct action *action = &trigger->actions[i];
		free(action->program);
		free(action->target.session);
		free(action->target.channel);
		free(action->snapshot.name);
		free(action->snapshot.path);
		free(action->key);
		free(action->policy_text);
		free(action->last_error);
	}
	free(trigger->actions);
	formulas_destroy(&trigger->captures);
	free(trigger->name);
}

void triggers_destroy(struct triggers *triggers)
{
	for (size_t i = 0; i < triggers->count; i++)
		trigger_destroy(&triggers->items[i]);
	free(triggers->items);
}

bool triggers_have_action(const struct triggers *triggers, enum action_kind kind)
{
	for (size_t i = 0; i < triggers->count; i++)
		if (trigger_has_action(&triggers->items[i], kind))
			return true;
	return false;
}

uint64_t triggers_contexts(const struct triggers *triggers)
{
	uint64_t contexts = 0;
	for (size_t i = 0; i < triggers->count; i++)
		for (size_t j = 0; j < triggers->items[i].captures.count; j++)
			contexts |=
				filter_used_contexts(&triggers->items[i].captures.items[j].parsed);
	return contexts;
}
