#include "control/session/process.h"

#include "control/api/daemon.h"
#include "control/config/trigger_store.h"
#include "control/session/requests.h"

/* How long a process that could not set up its session waits to tell its creator why. */
#define FAILURE_TIMEOUT (5 * NS_PER_S)

struct session_process {
	struct session session;
	struct error *failure; /* why the session could not be set up, or NULL */
};

static struct error *answer(struct daemon *daemon, const struct control_request *request,
			    struct control_reply *reply)
{
	struct session_process *process = daemon->state;
	if (process->failure) {
		if (request->kind == REQUEST_PING && !request->is_unattended)
			daemon_end(daemon);
		struct error *copy = error_new("%s", process->failure->message);
		copy->code = process->failure->code;
		copy->usage = process->failure->usage;
		return copy;
	}
	struct error *err = session_handle_request(&process->session, request, reply);
	if (process->session.is_finished)
		daemon_end(daemon);
	return err;
}

static void run(struct daemon *daemon, void *config)
{
	struct session_process process;
	struct session *session = &process.session;
	session_init(session, &daemon->server, daemon->endpoint.fd, daemon_warn);
	daemon->state = &process;
	daemon->answer = answer;
	if (!(process.failure = trigger_configs_load(&session->triggers)))
		process.failure = session_apply(session, config);
	uint64_t deadline = process.failure ? clock_ns(CLOCK_MONOTONIC) + FAILURE_TIMEOUT :
					      UINT64_MAX;
	for (uint64_t next = 0; daemon_step(daemon, next) && clock_ns(CLOCK_MONOTONIC) < deadline;)
		next = session_work(session);
	scoped_free char *chunk = NULL;
	error_destroy(session_finish(session, &chunk));
	daemon_destroy(daemon);
	session_destroy(session);
	error_destroy(process.failure);
}

struct error *session_process_start(struct session_config *config)
{
	return daemon_start(config->name, run, config);
}
