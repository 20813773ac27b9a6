#include "cli/lttng/invocation.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/file.h"
#include "base/nearest_name.h"
#include "cli/common/results.h"
#include "cli/common/terminal.h"
#include "control/notifyd/notifyd.h"

static void show_messages(const struct text *messages, size_t length, bool is_quiet)
{
	for (size_t at = 0; at < length; at += strlen(messages->data + at) + 1)
		if (!is_quiet || !text_has_prefix(messages->data + at, "warning: "))
			say("%s", messages->data + at);
}

void invocation_show(struct invocation *invocation, const struct reply *reply)
{
	struct results results;
	error_destroy(results_open(&results, NULL));
	text_add(&results.text, reply->out.data, invocation->is_quiet ? 0 : reply->out.length);
	struct error *err = results_close(&results);
	show_messages(&reply->messages, reply->messages.length, invocation->is_quiet);
	int status = err ? fail(err) : reply->status;
	if (status && invocation->reply->status != EXIT_FAILURE)
		invocation->reply->status = status;
}

struct error *invocation_ask(struct invocation *invocation, const char *session, char *const *words,
			     struct text *ret)
{
	scoped(reply_destroy) struct reply reply = { 0 };
	scoped(call_destroy) struct call call = { .fd = -1 };
	bool is_brief = **words == '-';
	struct error *err = session ? call_and_wait(session, invocation->directory, words,
						    is_brief ? CALL_BRIEF : CALL_LONG, &reply) :
				      notifyd_call(&call, invocation->directory, words, &reply);
	const char *messages = text_string(&reply.messages);
	size_t last = reply.messages.length;
	for (last -= reply.status && last; reply.status && last && messages[last - 1];)
		last--;
	show_messages(&reply.messages, last, invocation->is_quiet);
	if (ret)
		text_add(ret, reply.out.data, reply.out.length);
	return err || !reply.status ? err : error_new("%s", messages + last);
}

static void run(const struct subcommand *subcommand, struct invocation *invocation)
{
	size_t count = 0;
	while (invocation->words[count])
		count++;
	scoped_free char **args =
		memcpy(xcalloc(count, sizeof(*args)), invocation->words + 1, count * sizeof(*args));
	invocation->args = args;
	struct error *err = subcommand->run(invocation);
	if (err)
		reply_fail(invocation->reply, err, EXIT_FAILURE);
	session_config_destroy(&invocation->draft);
}

int subcommand_run(const struct subcommand *subcommand, char **words, bool is_quiet)
{
	scoped_free char *here = getcwd(NULL, 0);
	scoped(reply_destroy) struct reply reply = { 0 };
	struct invocation invocation = { words, .directory = here && *here == '/' ? here : "/",
					 &reply, is_quiet };
	run(subcommand, &invocation);
	invocation_show(&invocation, &reply);
	return reply.status;
}

void subcommand_answer(struct daemon *daemon, struct session *session, char **words,
		       const char *directory, struct reply *reply)
{
	bool is_unheard = strcmp(*words, SESSION_QUIETLY) == 0 && words[1];
	words += is_unheard;
	const struct subcommand *subcommand = subcommands;
	while (subcommand->name && strcmp(subcommand->name, *words) != 0)
		subcommand++;
	if (subcommand->name)
		run(subcommand, &(struct invocation){ words, .directory = directory, reply,
						      .daemon = daemon, session, is_unheard });
	else
		reply_fail(reply, error_new("this session's weft has no command '%s'", *words),
			   EXIT_FAILURE);
}

#define AT(member) offsetof(struct invocation, member)

static const struct option recorder_options[] = {
	{ 's', "session", "NAME", "instead of the current one", option_text, AT(session_name) },
	{ 0 },
};

static const struct option domain_options[] = {
	{ 'u', "userspace", NULL, "for applications", option_flag,
	  AT(domains[DOMAIN_APPLICATIONS]) },
	{ 'k', "kernel", NULL, "for the kernel", option_flag, AT(domains[DOMAIN_KERNEL]) },
	{ 'j', "jul", NULL, NO_AGENTS, NULL, 0 },
	{ 'l', "log4j", NULL, NO_AGENTS, NULL, 0 },
	{ 0, "log4j2", NULL, NO_AGENTS, NULL, 0 },
	{ 'p', "python", NULL, NO_AGENTS, NULL, 0 },
	{ 0 },
};

static const struct option channel_options[] = {
	{ 'c', "channel", "NAME", "the channel", option_text, AT(channel) },
	{ 0 },
};

static const struct option several_options[] = {
	{ 'a', "all", NULL, "every session", option_flag, AT(all) },
	{ 'g', "glob", NULL, "SESSION is a pattern, with * for any text", option_flag, AT(glob) },
	{ 'n', "no-wait", NULL, NULL, option_ignore, 0 },
	{ 0 },
};

struct error *invocation_parse(struct invocation *invocation, const struct syntax *syntax)
{
	const struct option_group common[] = { { "Session", recorder_options, invocation },
					       { "Domain", domain_options, invocation },
					       { "Channel", channel_options, invocation },
					       { "Sessions", several_options, invocation } };
	struct option_group groups[COUNT_OF(syntax->groups) + COUNT_OF(common) + 1] = { 0 },
										 *group = groups;
	for (size_t i = 0; i < COUNT_OF(syntax->groups) && syntax->groups[i].title; i++)
		*group++ = syntax->groups[i];
	for (size_t i = 0; i < COUNT_OF(common); i++)
		if (syntax->common >> i & 1)
			*group++ = common[i];
	struct error *err = options_parse(&(struct usage){ *invocation->words, syntax->synopsis,
							   syntax->description, groups, false },
					  invocation->args);
	for (unsigned i = 0; !err && invocation->args[i]; i++)
		if (i == syntax->operands_max)
			err = error_usage("'%s' is one argument too many; write 'weft %s %s'",
					  invocation->args[i], *invocation->words,
					  syntax->synopsis);
	return err;
}

static struct error *forward(struct invocation *invocation, const char *session)
{
	scoped(reply_destroy) struct reply reply;
	struct error *err =
		call_and_wait(session, invocation->directory, invocation->words, CALL_LONG, &reply);
	if (!err)
		invocation_show(invocation, &reply);
	return err;
}

static struct error *forward_to_several(struct invocation *invocation, const char *pattern)
{
	if (!invocation->all && !pattern)
		return error_usage("--glob needs a pattern");
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];
		if (!invocation->all && !text_matches(name, strlen(name), pattern, strlen(pattern)))
			continue;
		struct error *err = forward(invocation, name);
		// One that is dead, or has just gone, keeps none of the others from it.
		if (err && err->code != ENOENT && err->code != ECONNREFUSED) {
			fail(take_ptr(&err));
			invocation->reply->status = EXIT_FAILURE;
		}
		error_destroy(err);
	}
	invocation->reply->status =
		invocation->reply->status == EXIT_WARNING ? 0 : invocation->reply->status;
	return NULL;
}

bool invocation_arrives(struct invocation *invocation, const char *named, struct error **err)
{
	if (*err || invocation->session)
		return !*err;
	scoped_free char *current = named ? NULL : current_session();
	if (invocation->all || invocation->glob)
		*err = forward_to_several(invocation, named);
	else if (named || current)
		*err = forward(invocation, named ? named : current);
	else
		*err = error_new("there is no current session; name one, or make one with 'weft "
				 "create'");
	return false;
}

struct session_config *invocation_draft(struct invocation *invocation)
{
	if (!invocation->draft.name)
		session_config_copy(&invocation->draft, &invocation->session->config);
	return &invocation->draft;
}

struct error *invocation_apply(struct invocation *invocation)
{
	return session_apply(invocation->session, invocation_draft(invocation));
}

void invocation_say(struct invocation *invocation, const char *format, ...)
{
	scoped_text struct text line = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&line, format, args);
	va_end(args);
	escape_terminal(&invocation->reply->out, line.data, line.length);
	text_putc(&invocation->reply->out, '\n');
}

void invocation_warn(struct invocation *invocation, struct error *warning)
{
	reply_warn(invocation->reply, warning);
}

struct error *invocation_domain(const struct invocation *invocation, enum domain *ret)
{
	*ret = invocation->domains[DOMAIN_KERNEL] ? DOMAIN_KERNEL : DOMAIN_APPLICATIONS;
	return invocation->domains[DOMAIN_KERNEL] != invocation->domains[DOMAIN_APPLICATIONS] ?
		       NULL :
		       error_usage("give one domain: -u for applications, or -k for the kernel");
}

struct error *invocation_find_channel(struct invocation *invocation, enum domain domain,
				      const char *name, struct channel_config **ret)
{
	const struct session_config *config = invocation_draft(invocation);
	struct nearest nearest = { .typed = name };
	for (size_t i = 0; i < config->channel_count; i++)
		if (config->channels[i].domain == domain)
			nearest_consider(&nearest, config->channels[i].name);
	return (*ret = channel_config_find(config, domain, name)) ?
		       NULL :
		       nearest_advise(&nearest,
				      error_new("session '%s' has no %s channel '%s'", config->name,
						domain_names[domain], name),
				      "'weft status' shows its channels");
}
