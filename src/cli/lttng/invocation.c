#include "cli/lttng/invocation.h"

#include <unistd.h>

#include "base/escape.h"
#include "cli/common/results.h"
#include "cli/common/terminal.h"
#include "control/client/current_session.h"

/* Prints the results and the warnings so far, and empties both. Failure discards the results. */
static void print_pending(struct invocation *invocation, bool has_failed)
{
	struct results results;
	error_destroy(results_open(&results, NULL));
	if (!has_failed && !invocation->is_quiet)
		text_add(&results.text, invocation->out.data, invocation->out.length);
	struct error *err = results_close(&results);
	struct strings *warnings = &invocation->client.warnings;
	for (size_t i = 0; i < warnings->count && !invocation->is_quiet; i++)
		print_note("warning: %s", warnings->items[i]);
	if (err)
		invocation->status = fail(err);
	text_destroy(&invocation->out);
	strings_destroy(warnings);
}

int subcommand_run(const struct subcommand *subcommand, char **args, bool is_quiet)
{
	scoped_free char *here = getcwd(NULL, 0);
	struct invocation invocation = {
		subcommand->name,
		args,
		here && *here == '/' ? here : "/",
		is_quiet,
		.client.on_remote_warning = is_quiet ? error_destroy : warn,
	};
	struct error *err = subcommand->run(&invocation);
	print_pending(&invocation, err);
	free(invocation.current_session);
	if (!err)
		return invocation.status;
	// As with lttng, a mistake on the command line has the same status as any other failure.
	fail(err);
	return EXIT_FAILURE;
}

#define AT(member) .offset = offsetof(struct invocation, member)

static const struct option session_options[] = {
	{ 's', "session", "NAME", option_text, AT(session_name) },
	{ 0 },
};

static const struct option domain_options[] = {
	{ 'u', "userspace", NULL, option_flag, AT(domains[DOMAIN_APPLICATIONS]) },
	{ 'k', "kernel", NULL, option_flag, AT(domains[DOMAIN_KERNEL]) },
	{ 'j', "jul", NULL, .refusal = NO_AGENTS },
	{ 'l', "log4j", NULL, .refusal = NO_AGENTS },
	{ 0, "log4j2", NULL, .refusal = NO_AGENTS },
	{ 'p', "python", NULL, .refusal = NO_AGENTS },
	{ 0 },
};

static const struct option channel_options[] = {
	{ 'c', "channel", "NAME", option_text, AT(channel) },
	{ 0 },
};

static const struct option several_options[] = {
	{ 'a', "all", NULL, option_flag, AT(all) },
	{ 'g', "glob", NULL, option_flag, AT(glob) },
	{ 'n', "no-wait", NULL, .apply = option_ignore },
	{ 0 },
};

struct error *invocation_parse(struct invocation *invocation, const struct syntax *syntax)
{
	const struct option_group common[] = { { session_options, invocation },
					       { domain_options, invocation },
					       { channel_options, invocation },
					       { several_options, invocation } };
	struct option_group groups[COUNT_OF(syntax->groups) + COUNT_OF(common) + 1] = { 0 },
										 *group = groups;
	for (size_t i = 0; i < COUNT_OF(syntax->groups) && syntax->groups[i].options; i++)
		*group++ = syntax->groups[i];
	for (size_t i = 0; i < COUNT_OF(common); i++)
		if (syntax->common >> i & 1)
			*group++ = common[i];
	struct error *err = options_parse(&(struct usage){ invocation->command, groups, false },
					  invocation->args);
	for (unsigned i = 0; !err && invocation->args[i]; i++)
		if (i == syntax->operands_max)
			err = error_usage("'%s' is one argument too many; see 'weft %s --help'",
					  invocation->args[i], invocation->command);
	return err;
}

struct error *invocation_domain(const struct invocation *invocation, enum domain *ret)
{
	*ret = invocation->domains[DOMAIN_KERNEL] ? DOMAIN_KERNEL : DOMAIN_APPLICATIONS;
	return invocation->domains[DOMAIN_KERNEL] != invocation->domains[DOMAIN_APPLICATIONS] ?
		       NULL :
		       error_usage("give one domain: -u for applications, or -k for the kernel");
}

struct error *invocation_ask(struct invocation *invocation, const struct control_request *request,
			     struct control_reply *reply)
{
	if (!invocation->session_name)
		invocation->session_name = invocation->current_session = current_session();
	if (!invocation->session_name)
		return control_error(CONTROL_NO_SESSION,
				     "there is no current session; name one, choose one with 'weft "
				     "set-session', or make one with 'weft create'");
	scoped(control_reply_destroy) struct control_reply unwanted = { 0 };
	reply = reply ? reply : &unwanted;
	struct error *err = control_ask(invocation->session_name, request, reply);
	for (size_t i = 0; i < reply->warnings.count; i++)
		strings_add(&invocation->client.warnings, reply->warnings.items[i]);
	return err;
}

bool invocation_selects(const struct invocation *invocation, const char *session)
{
	const char *named = invocation->session_name;
	if (invocation->all || !named)
		return invocation->all;
	return invocation->glob ? text_matches(session, strlen(session), named, strlen(named)) :
				  strcmp(session, named) == 0;
}

/* Runs on a copy of the invocation, so that only what this one session causes is printed. */
static struct error *run_for_session(struct invocation *invocation, const char *session,
				     subcommand_function *run)
{
	struct invocation single = *invocation;
	single.session_name = session;
	single.out = (struct text){ 0 };
	single.client.warnings = (struct strings){ 0 };
	single.current_session = NULL;
	single.status = EXIT_SUCCESS;
	struct error *err = run(&single);
	print_pending(&single, err);
	free(single.current_session);
	if (single.status && invocation->status != EXIT_FAILURE)
		invocation->status = single.status;
	return err;
}

struct error *invocation_for_each_session(struct invocation *invocation, subcommand_function *run)
{
	if (!invocation->all && !invocation->glob)
		return run_for_session(invocation, invocation->session_name, run);
	if (!invocation->all && !invocation->session_name)
		return error_usage("--glob needs a pattern");
	scoped(strings_destroy) struct strings names;
	endpoints_list_sessions(&names);
	for (size_t i = 0; i < names.count; i++) {
		if (!invocation_selects(invocation, names.items[i]))
			continue;
		struct error *err = run_for_session(invocation, names.items[i], run);
		// A session that is dead, or has just been destroyed, is passed over.
		if (err && !error_has_code(err, CONTROL_NO_SESSION) &&
		    !error_has_code(err, CONTROL_SESSION_DEAD)) {
			fail(take_ptr(&err));
			invocation->status = EXIT_FAILURE;
		}
		error_destroy(err);
	}
	if (invocation->status == EXIT_WARNING)
		invocation->status = EXIT_SUCCESS;
	return NULL;
}

void invocation_print(struct invocation *invocation, const char *format, ...)
{
	scoped_text struct text line = { 0 };
	va_list args;
	va_start(args, format);
	text_vprintf(&line, format, args);
	va_end(args);
	escape_terminal(&invocation->out, line.data, line.length);
	text_putc(&invocation->out, '\n');
}

void invocation_warn(struct invocation *invocation, struct error *warning)
{
	client_warn(&invocation->client, warning);
}
