/*
 * The commands of background sessions. Each is one function that runs twice: in the user's process,
 * where it finds mistakes and the session, and then on the same words in that session's.
 */
#pragma once

#include "base/options.h"
#include "control/ipc/daemon.h"
#include "control/session/session.h"

/* LTTng's status for a command that had nothing to do. */
enum { EXIT_WARNING = 4 };

struct invocation {
	char **words; /* the command and its arguments, as they were typed */
	char **args;  /* the arguments; once they are parsed, the operands */
	const char *directory;
	struct reply *reply;
	bool is_quiet;

	/* These are NULL in the user's process. */
	struct daemon *daemon;
	struct session *session;
	bool is_unheard; /* it is a trigger's, whose reply nobody reads */
	struct session_config draft;

	/* From the common options. */
	const char *session_name;
	const char *channel;
	bool domains[DOMAINS];
	bool all;
	bool glob;
};

typedef struct error *subcommand_function(struct invocation *invocation);

struct subcommand {
	const char *name;
	subcommand_function *run;
	bool is_listed; /* unlike those that only weft itself sends, and those that are out of date
			 */
};

/* Ends with a NULL name. */
extern const struct subcommand subcommands[];

/* In the user's process. The words end with NULL. Gives the exit status. */
int subcommand_run(const struct subcommand *subcommand, char **words, bool is_quiet);
/* In the session's. */
void subcommand_answer(struct daemon *daemon, struct session *session, char **words,
		       const char *directory, struct reply *reply);

enum common_options { TAKES_SESSION = 1, TAKES_DOMAIN = 2, TAKES_CHANNEL = 4, TAKES_SEVERAL = 8 };

struct syntax {
	const char *synopsis;
	const char *description;
	unsigned operands_max;
	unsigned common;
	struct option_group groups[2];
};

struct error *invocation_parse(struct invocation *invocation, const struct syntax *syntax);

/*
 * True if there is no error, and this is the session's process. Otherwise, with no error, it sends
 * the command to the session that is named, or to those of --all or --glob, or to the current one.
 */
bool invocation_arrives(struct invocation *invocation, const char *named, struct error **err);
/* Prints a reply's results and messages, and keeps its status if that is the worst. */
void invocation_show(struct invocation *invocation, const struct reply *reply);
/* Calls a session or the hub. What it answers with, or fails with, is not shown, but warnings are.
 */
struct error *invocation_ask(struct invocation *invocation, const char *session, char *const *words,
			     struct text *ret);

/* A copy of the session's configuration, to change and then to apply. */
struct session_config *invocation_draft(struct invocation *invocation);
struct error *invocation_apply(struct invocation *invocation);

/* A line of results. Its text is escaped. */
__attribute__((format(printf, 2, 3))) void invocation_say(struct invocation *invocation,
							  const char *format, ...);
/* Takes the error. */
void invocation_warn(struct invocation *invocation, struct error *warning);
/* The one of -k and -u. */
struct error *invocation_domain(const struct invocation *invocation, enum domain *ret);
struct error *invocation_find_channel(struct invocation *invocation, enum domain domain,
				      const char *name, struct channel_config **ret);

/* For the caller to free, or NULL. */
char *current_session(void);
/* name may be NULL. */
struct error *current_session_set(const char *name);
