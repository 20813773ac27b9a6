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

struct order {
	char **words; /* the command and its arguments, as they were typed */
	char **args;  /* the arguments; once they are parsed, the operands */
	const char *folder;
	struct reply *reply;
	bool is_quiet;

	/* These are NULL in the user's process. */
	struct daemon *daemon;
	struct runner *runner;
	bool is_unheard; /* it is a trigger's, whose reply nobody reads */
	struct session_config draft;

	/* From the common options. */
	const char *session;
	const char *channel;
	bool domains[DOMAINS];
	bool all;
	bool glob;
};

typedef struct error *verb_function(struct order *order);

struct verb {
	const char *name;
	verb_function *run;
	bool is_listed; /* unlike those that only weft itself sends, and those that are out of date
			 */
};

/* Ends with a NULL name. */
extern const struct verb verbs[];

/* In the user's process. The words end with NULL. Gives the exit status. */
int verb_run(const struct verb *verb, char **words, bool is_quiet);
/* In the session's. */
void verb_answer(struct daemon *daemon, struct runner *runner, char **words, const char *folder,
		 struct reply *reply);

enum common_options { TAKES_SESSION = 1, TAKES_DOMAIN = 2, TAKES_CHANNEL = 4, TAKES_SEVERAL = 8 };

struct syntax {
	const char *synopsis;
	const char *description;
	unsigned operands_max;
	unsigned common;
	struct option_group groups[2];
};

struct error *order_parse(struct order *order, const struct syntax *syntax);

/*
 * True if there is no error, and this is the session's process. Otherwise, with no error, it sends
 * the command to the session that is named, or to those of --all or --glob, or to the current one.
 */
bool order_arrives(struct order *order, const char *named, struct error **err);
/* Prints a reply's results and messages, and keeps its status if that is the worst. */
void order_show(struct order *order, const struct reply *reply);
/* Calls a session or the hub. What it answers with, or fails with, is not shown, but warnings are.
 */
struct error *order_ask(struct order *order, const char *session, char *const *words,
			struct text *ret);

/* A copy of the session's configuration, to change and then to apply. */
struct session_config *order_draft(struct order *order);
struct error *order_apply(struct order *order);

/* A line of results. Its text is escaped. */
__attribute__((format(printf, 2, 3))) void order_say(struct order *order, const char *format, ...);
/* Takes the error. */
void order_warn(struct order *order, struct error *warning);
/* The one of -k and -u. */
struct error *order_domain(const struct order *order, enum domain *ret);
struct error *order_find_channel(struct order *order, enum domain domain, const char *name,
				 struct channel_config **ret);

/* For the caller to free, or NULL. */
char *current_session(void);
/* name may be NULL. */
struct error *current_session_set(const char *name);
