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

void order_show(struct order *order, const struct reply *reply)
{
	struct results results;
	error_destroy(results_open(&results, NULL));
	text_add(&results.text, reply->out.data, order->is_quiet ? 0 : reply->out.length);
	struct error *err = results_close(&results);
	show_messages(&reply->messages, reply->messages.length, order->is_quiet);
	int status = err ? fail(err) : reply->status;
	if (status && order->reply->status != EXIT_FAILURE)
		order->reply->status = status;
}

struct error *order_ask(struct order *order, const char *session, char *const *words,
			struct text *ret)
{
	scoped(reply_destroy) struct reply reply = { 0 };
	scoped(call_destroy) struct call call = { .fd = -1 };
	bool is_brief = **words == '-';
	struct error *err = session ? wire_call(session, order->folder, words,
						is_brief ? CALL_BRIEF : CALL_LONG, &reply) :
				      hub_call(&call, order->folder, words, &reply);
	const char *messages = text_string(&reply.messages);
	size_t last = reply.messages.length;
	for (last -= reply.status && last; reply.status && last && messages[last - 1];)
		last--;
	show_messages(&reply.messages, last, order->is_quiet);
	if (ret)
		text_add(ret, reply.out.data, reply.out.length);
	return err || !reply.status ? err : error_new("%s", messages + last);
}

static void run(const struct verb *verb, struct order *order)
{
	size_t count = 0;
	while (order->words[count])
		count++;
	scoped_free char **args =
		memcpy(xcalloc(count, sizeof(*args)), order->words + 1, count * sizeof(*args));
	order->args = args;
	struct error *err = verb->run(order);
	if (err)
		reply_fail(order->reply, err, EXIT_FAILURE);
	session_config_destroy(&order->draft);
}

int verb_run(const struct verb *verb, char **words, bool is_quiet)
{
	scoped_free char *here = getcwd(NULL, 0);
	scoped(reply_destroy) struct reply reply = { 0 };
	struct order order = { words, .folder = here && *here == '/' ? here : "/", &reply,
			       is_quiet };
	run(verb, &order);
	order_show(&order, &reply);
	return reply.status;
}

void verb_answer(struct daemon *daemon, struct runner *runner, char **words, const char *folder,
		 struct reply *reply)
{
	bool is_unheard = strcmp(*words, SESSION_QUIETLY) == 0 && words[1];
	words += is_unheard;
	const struct verb *verb = verbs;
	while (verb->name && strcmp(verb->name, *words) != 0)
		verb++;
	if (verb->name)
		run(verb, &(struct order){ words, .folder = folder, reply, .daemon = daemon, runner,
					   is_unheard });
	else
		reply_fail(reply, error_new("this session's weft has no command '%s'", *words),
			   EXIT_FAILURE);
}

#define AT(member) offsetof(struct order, member)

static const struct option session_options[] = {
	{ 's', "session", "NAME", "instead of the current one", option_text, AT(session) },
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

struct error *order_parse(struct order *order, const struct syntax *syntax)
{
	const struct option_group common[] = { { "Session", session_options, order },
					       { "Domain", domain_options, order },
					       { "Channel", channel_options, order },
					       { "Sessions", several_options, order } };
	struct option_group groups[COUNT_OF(syntax->groups) + COUNT_OF(common) + 1] = { 0 },
										 *group = groups;
	for (size_t i = 0; i < COUNT_OF(syntax->groups) && syntax->groups[i].title; i++)
		*group++ = syntax->groups[i];
	for (size_t i = 0; i < COUNT_OF(common); i++)
		if (syntax->common >> i & 1)
			*group++ = common[i];
	struct error *err = options_parse(&(struct usage){ *order->words, syntax->synopsis,
							   syntax->description, groups, false },
					  order->args);
	for (unsigned i = 0; !err && order->args[i]; i++)
		if (i == syntax->operands_max)
			err = error_usage("'%s' is one argument too many; write 'weft %s %s'",
					  order->args[i], *order->words, syntax->synopsis);
	return err;
}

static struct error *forward(struct order *order, const char *session)
{
	scoped(reply_destroy) struct reply reply;
	struct error *err = wire_call(session, order->folder, order->words, CALL_LONG, &reply);
	if (!err)
		order_show(order, &reply);
	return err;
}

static struct error *forward_to_several(struct order *order, const char *pattern)
{
	if (!order->all && !pattern)
		return error_usage("--glob needs a pattern");
	scoped(strings_destroy) struct strings names;
	places_list(&names);
	for (size_t i = 0; i < names.count; i++) {
		const char *name = names.items[i];
		if (!order->all && !text_matches(name, strlen(name), pattern, strlen(pattern)))
			continue;
		struct error *err = forward(order, name);
		// One that is dead, or has just gone, keeps none of the others from it.
		if (err && err->code != ENOENT && err->code != ECONNREFUSED) {
			fail(take_ptr(&err));
			order->reply->status = EXIT_FAILURE;
		}
		error_destroy(err);
	}
	order->reply->status = order->reply->status == EXIT_WARNING ? 0 : order->reply->status;
	return NULL;
}

bool order_arrives(struct order *order, const char *named, struct error **err)
{
	if (*err || order->runner)
		return !*err;
	scoped_free char *current = named ? NULL : current_session();
	if (order->all || order->glob)
		*err = forward_to_several(order, named);
	else if (named || current)
		*err = forward(order, named ? named : current);
	else
		*err = error_new("there is no current session; name one, or make one with 'weft "
				 "create'");
	return false;
}

struct session_config *order_draft(struct order *order)
{
	if (!order->draft.name)
		session_config_copy(&order->draft, &order->runner->config);
	return &order->draft;
}

struct error *order_apply(struct order *order)
{
	return runner_apply(order->runner, order_draft(order));
}

void order_say(struct order *order, const char *format, ...)
{
	scoped_text struct text line = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&line, format, args);
	va_end(args);
	escape_terminal(&order->reply->out, line.data, line.length);
	text_putc(&order->reply->out, '\n');
}

void order_warn(struct order *order, struct error *warning)
{
	reply_warn(order->reply, warning);
}

struct error *order_domain(const struct order *order, enum domain *ret)
{
	*ret = order->domains[DOMAIN_KERNEL] ? DOMAIN_KERNEL : DOMAIN_APPLICATIONS;
	return order->domains[DOMAIN_KERNEL] != order->domains[DOMAIN_APPLICATIONS] ?
		       NULL :
		       error_usage("give one domain: -u for applications, or -k for the kernel");
}

struct error *order_find_channel(struct order *order, enum domain domain, const char *name,
				 struct channel_config **ret)
{
	const struct session_config *config = order_draft(order);
	struct nearest nearest = { .typed = name };
	for (size_t i = 0; i < config->channel_count; i++)
		if (config->channels[i].domain == domain)
			nearest_offer(&nearest, config->channels[i].name);
	return (*ret = channel_find(config, domain, name)) ?
		       NULL :
		       nearest_advise(&nearest,
				      error_new("session '%s' has no %s channel '%s'", config->name,
						domain_names[domain], name),
				      "'weft status' shows its channels");
}
