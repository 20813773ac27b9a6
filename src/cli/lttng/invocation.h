/*
 * What the subcommands that imitate lttng have in common. A subcommand parses its options, sends
 * requests through the control API, and describes the replies. Its results are held back until it
 * has succeeded. They are then printed, followed by its warnings.
 */
#pragma once

#include "base/options.h"
#include "control/client/client.h"

/* LTTng's exit status for a command that had nothing to do. */
enum { EXIT_WARNING = 4 };

/* One run of a subcommand. */
struct invocation {
	const char *command;
	char **args;	       /* the arguments; after invocation_parse(), only the operands */
	const char *directory; /* the working directory, against which paths are made absolute */
	bool is_quiet;
	struct control_client client; /* `client.warnings` are printed after the results */
	struct text out;	      /* the results */
	int status;		      /* the exit status, unless the subcommand returns an error */
	/* Owns the string of `session_name`, if that defaulted to the current session. */
	char *current_session;

	/* The values of the common options. */
	const char *session_name;
	const char *channel;
	bool domains[DOMAIN_COUNT];
	bool all;
	bool glob;
};

typedef struct error *subcommand_function(struct invocation *invocation);

struct subcommand {
	const char *name;
	subcommand_function *run;
	bool is_listed; /* false for an obsolete subcommand, which help and completion leave out */
};

/* Runs a subcommand, prints its results and messages, and returns the exit status. */
int subcommand_run(const struct subcommand *subcommand, char **args, bool is_quiet);

/* The groups of options that several subcommands share: -s; -u and -k; -c; --all and --glob. */
enum common_options { TAKES_SESSION = 1, TAKES_DOMAIN = 2, TAKES_CHANNEL = 4, TAKES_SEVERAL = 8 };

/* The arguments that a subcommand takes. */
struct syntax {
	unsigned operands_max;
	unsigned common;	       /* a set of `enum common_options` */
	struct option_group groups[2]; /* the subcommand's own options */
};

/* Applies the options in `invocation->args`, and leaves the operands there. */
struct error *invocation_parse(struct invocation *invocation, const struct syntax *syntax);
/* Returns the domain that -u or -k names. It is an error to give both options, or neither. */
struct error *invocation_domain(const struct invocation *invocation, enum domain *ret);

/*
 * Sends a request to the session `invocation->session_name`. If that is NULL, it is first set to
 * the current session. The reply's warnings become the invocation's. `reply` is NULL or a zeroed
 * reply, which the caller destroys.
 */
struct error *invocation_ask(struct invocation *invocation, const struct control_request *request,
			     struct control_reply *reply);
/*
 * Returns whether the command line selects `session`: by --all, or by `invocation->session_name`,
 * which is a pattern with --glob.
 */
bool invocation_selects(const struct invocation *invocation, const char *session);
/*
 * Calls `run` once or, with --all or --glob, once for each selected session, with `session_name`
 * set to it. Each call's results and warnings are printed at once. With several sessions, an error
 * is printed too, and does not keep the remaining sessions from their turn.
 */
struct error *invocation_for_each_session(struct invocation *invocation, subcommand_function *run);

/* Adds a line to the results, with any control characters escaped. */
__attribute__((format(printf, 2, 3))) void invocation_print(struct invocation *invocation,
							    const char *format, ...);
/* Adds a warning to be printed after the results, and destroys `warning`. */
void invocation_warn(struct invocation *invocation, struct error *warning);
