#include "trigger/trigger.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/nearest_name.h"
#include "base/units.h"

#define EXEC_WORD "exec:"

void triggers_destroy(struct triggers *triggers)
{
	for (struct trigger *trigger = triggers->items; trigger < triggers->items + triggers->count;
	     trigger++) {
		for (size_t i = 0; i < trigger->action_count; i++)
			free(trigger->actions[i].program);
		free(trigger->actions);
		formulas_destroy(&trigger->captures);
	}
	free(triggers->items);
}

bool triggers_have_action(const struct triggers *triggers, enum action_kind kind)
{
	for (size_t i = 0; i < triggers->count; i++)
		for (size_t j = 0; j < triggers->items[i].action_count; j++)
			if (triggers->items[i].actions[j].kind == kind)
				return true;
	return false;
}

uint64_t triggers_contexts(const struct triggers *triggers)
{
	uint64_t contexts = 0;
	for (size_t i = 0; i < triggers->count; i++)
		for (size_t j = 0; j < triggers->items[i].captures.count; j++)
			contexts |= filter_contexts(&triggers->items[i].captures.items[j].parsed);
	return contexts;
}

static struct error *add_program(struct trigger *trigger, const char *name)
{
	scoped_free char *path = strchr(name, '/') ? xstrdup(name) : program_find(name);
	struct stat info;
	if (!path || stat(path, &info) < 0 || !S_ISREG(info.st_mode) || access(path, X_OK) < 0)
		return error_usage("'%s' is no program that can be run; " EXEC_WORD
				   " takes one program, with no arguments and no shell",
				   name);
	*array_push(trigger->actions, trigger->action_count) =
		(struct action){ ACTION_EXEC, take_ptr(&path) };
	return NULL;
}

struct error *trigger_add_action(struct trigger *trigger, const char *text)
{
	static const char *const names[] = {
		[ACTION_NOTIFY] = "notify",	[ACTION_EXEC] = EXEC_WORD,
		[ACTION_SNAPSHOT] = "snapshot", [ACTION_ROTATE] = "rotate",
		[ACTION_START] = "start",	[ACTION_STOP] = "stop",
	};
	if (text_has_prefix(text, EXEC_WORD))
		return add_program(trigger, text + strlen(EXEC_WORD));
	struct nearest nearest = { .typed = text };
	for (enum action_kind kind = 0; kind < COUNT_OF(names); kind++) {
		if (strcmp(text, names[kind]) == 0) {
			array_push(trigger->actions, trigger->action_count)->kind = kind;
			return NULL;
		}
		nearest_consider(&nearest, names[kind]);
	}
	return nearest_advise(&nearest, error_usage("'%s' is not an action", text),
			      "use notify, snapshot, start, stop, rotate or exec:PROGRAM");
}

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
	return error_usage("'%s' is not a rate policy; use every:N, once-after:N or "
			   "at-most-every:DURATION",
			   text);
}

bool trigger_fires(struct trigger *trigger, uint64_t time)
{
	const struct rate_policy *policy = &trigger->policy;
	trigger->met++;
	if (policy->kind == POLICY_EVERY)
		return !policy->amount || trigger->met % policy->amount == 0;
	if (policy->kind == POLICY_ONCE_AFTER)
		return trigger->met == policy->amount;
	if (time < trigger->next_allowed)
		return false;
	trigger->next_allowed = time + policy->amount;
	return true;
}
