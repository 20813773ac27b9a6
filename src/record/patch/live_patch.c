#include "record/patch/live_patch.h"

#include <errno.h>
#include <linux/kcmp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/units.h"
#include "record/patch/agent_image.h"
#include "record/patch/thread_moves.h"
#include "target/patchable.h"
#include "target/process.h"

/* The process decides what code a borrowed thread runs, and that need never return. */
#define VISIT_TIMEOUT (30 * NS_PER_S)

enum { AGENT_STACK_SIZE = 64 << 10, CHANGES_MAX = 1 << 24, TRIES_MAX = 200, VFORK_WAIT_MS = 100 };

struct live_patcher {
	const struct probe_table *table;
	struct agent_image image;
};

/* One visit to a process. */
struct visit {
	const struct live_patcher *patcher;
	pid_t pid;
	bool attaches;
	const struct elf_object *static_program; /* the program, if it has yet to start; or NULL */
	struct stopped_process process;
	struct agent_request request;
	struct patch_outcome outcome;
	struct error *err;
};

struct error *live_patcher_create(const struct probe_table *table, struct live_patcher **ret)
{
	*ret = xcalloc(1, sizeof(**ret));
	(*ret)->table = table;
	return agent_image_read(&(*ret)->image);
}

void live_patcher_destroy(struct live_patcher *patcher)
{
	if (patcher)
		agent_image_destroy(&patcher->image);
	free(patcher);
}

/* Returns where a static program's C library will store the offset of its rseq areas, or 0. */
static uint64_t find_rseq_offset(const struct elf_object *program, const uint64_t *auxv)
{
	const struct symbol *symbol = symbol_table_find(&program->symbols, "__rseq_offset");
	GElf_Ehdr header;
	return symbol && gelf_getehdr(program->elf, &header) ?
		       symbol->address + auxv_find(auxv, AT_ENTRY) - header.e_entry :
		       0;
}

static struct error *prepare_request(struct visit *visit, struct borrowed_thread *thread)
{
	const struct probe_table *table = visit->patcher->table;
	struct agent_request *request = &visit->request;
	request->progress_signal = thread->progress_signal;
	request->rseq_offset = thread->rseq_offset;
	if (!visit->attaches) {
		request->ended_recorder = table->recorder_id;
		return NULL;
	}
	memcpy(request->auxv, thread->auxv, sizeof(request->auxv));
	if (visit->static_program)
		request->rseq_offset_at = find_rseq_offset(visit->static_program, request->auxv);
	// The recorder publishes its rules in the run directory that the process's environment
	// names.
	scoped_free char *rundir = process_named_rundir(thread->thread->tid);
	if (rundir)
		strncpy(request->rundir, rundir, sizeof(request->rundir) - 1);
	struct error *err = borrowed_map(thread, table->agent_size, PROT_READ, &request->table);
	if (!err && !process_poke(thread->process, request->table, table, table->agent_size))
		err = error_os(errno, "cannot write to its memory");
	return err;
}

static bool may_read_cycle_counter(struct borrowed_thread *thread)
{
	int mode = PR_TSC_ENABLE;
	uint64_t at = thread->frame - sizeof(mode);
	if (borrowed_syscall(thread, SYS_prctl, (uint64_t[6]){ PR_GET_TSC, at }) == 0)
		process_peek(thread->process, at, &mode, sizeof(mode));
	return mode == PR_TSC_ENABLE;
}

/* Sends the visit's request to the agent, which is first copied in if need be. */
static struct error *call_agent(struct visit *visit, struct stopped_process *process,
				struct borrowed_thread *thread)
{
	const struct agent_image *image = &visit->patcher->image;
	struct agent_request *request = &visit->request;
	uint64_t agent = agent_image_find(image, thread->thread->tid), stack;
	*request = (struct agent_request){ .status = AGENT_DONE };
	// The process may have executed another program since it was last looked at.
	if (!agent && !visit->attaches)
		return NULL;
	// The agent's only calls out of its own code are to the vDSO.
	struct code_range ranges[] = { { agent, agent ? agent + image->writable_at : 0 },
				       thread->vdso };
	if (borrowed_was_abandoned(thread, ranges[0]))
		return error_os(EBUSY, "it is busy with the request of a recorder that was killed, "
				       "and must run first");
	request->agent_was_idle = agent && !threads_are_in(process, ranges, COUNT_OF(ranges),
							   auxv_find(thread->auxv, AT_RANDOM));
	if (!visit->static_program && !may_read_cycle_counter(thread))
		return error_new(
			"it may not read the processor's cycle counter, which the clock needs");
	size_t size = AGENT_STACK_SIZE + sizeof(*request);
	struct error *err = agent ? NULL : agent_image_load(image, thread, &agent);
	if (err || (err = prepare_request(visit, thread)) ||
	    (err = borrowed_map(thread, size, PROT_READ | PROT_WRITE, &stack)))
		return err;
	uint64_t at = stack + AGENT_STACK_SIZE;
	if (!process_poke(thread->process, at, request, sizeof(*request)) ||
	    !borrowed_call(thread, agent + image->entry, at) ||
	    !process_peek(thread->process, at, request, sizeof(*request)))
		return error_os(ESRCH, "cannot run code in it");
	borrowed_syscall(thread, SYS_munmap, (uint64_t[6]){ stack, size });
	return NULL;
}

static struct error *explain_status(uint64_t status)
{
	switch (status) {
	case AGENT_DONE:
		return NULL;
	case AGENT_BUSY:
		return error_os(EBUSY, "it keeps loading libraries");
	case AGENT_CANNOT_JOIN:
		return error_new(
			"it cannot use weft's buffers; its run directory, which is /dev/shm "
			"unless its environment has WEFT_RUNDIR, must be a tmpfs with room "
			"that it can write to");
	case AGENT_CONFINED:
		return error_new("it has a seccomp filter or another restriction");
	default:
		return error_new("it cannot read its own /proc/self/maps, or has no memory left");
	}
}

/* Returns an array from the process's memory, or NULL. The caller frees it. */
static void *fetch_array(const struct stopped_process *process, uint64_t address, uint64_t count,
			 size_t size)
{
	scoped_free void *array = count <= CHANGES_MAX ? xcalloc(count, size) : NULL;
	return array && process_peek(process, address, array, count * size) ? take_ptr(&array) :
									      NULL;
}

/* The lists come from the process, which can have put anything there, but they only change it. */
static struct error *change_code(struct stopped_process *process,
				 const struct agent_request *request, uint64_t first_stack_top)
{
	enum { PAGE = 4096 };
	size_t count = request->write_count;
	scoped_free struct code_write *writes =
		fetch_array(process, request->writes, count, sizeof(*writes));
	scoped_free struct code_move *moves =
		fetch_array(process, request->moves, request->move_count, sizeof(*moves));
	bool is_sound = writes && moves;
	for (size_t i = 0; is_sound && i < count; i++)
		is_sound = writes[i].size <= PATCH_SIZE_MAX && writes[i].address < INT64_MAX &&
			   writes[i].address % PAGE + writes[i].size <= PAGE;
	if (!is_sound || !threads_move(process, moves, request->move_count, first_stack_top))
		return error_new("it has ended, or its memory is damaged");
	scoped_free uint8_t *page = xcalloc(PAGE, 1);
	return code_writes_apply(process->memory_fd, writes, count, page) < count ?
		       error_os(errno, "cannot write to its code") :
		       NULL;
}

static struct error *patch_stopped(struct visit *visit, struct stopped_process *process)
{
	// A static COMMAND has only the filters that weft has, and those have been tried.
	// Any thread can come to run the agent, but only the first does to remove the patches.
	size_t checked = visit->static_program ? 0 : visit->attaches ? process->count : 1;
	for (size_t i = 0; i < checked; i++) {
		const char *reason = thread_why_unpatchable(process->threads[i].tid);
		if (reason)
			return error_new("%s", reason);
		if (thread_intercepts_syscalls(process->threads[i].tid))
			return error_new("it intercepts its own system calls, as Wine does");
	}
	// It may have executed a program since it was checked.
	const char *reason = visit->attaches && !visit->static_program ?
				     program_why_unpatchable(process->threads->tid) :
				     NULL;
	if (reason)
		return error_new("%s", reason);
	struct borrowed_thread thread;
	struct error *err = thread_borrow(process, &thread);
	if (err)
		return err;
	if (auxv_find(thread.auxv, AT_SECURE))
		return error_new("its program runs with raised privileges, as a set-uid one does");
	// A static COMMAND's seccomp filters have not been tried with the signal.
	if (!visit->static_program)
		borrowed_choose_signal(&thread);
	err = call_agent(visit, process, &thread);
	thread_give_back(&thread);
	if (err || (err = explain_status(visit->request.status)))
		return err;
	visit->outcome.pid = visit->pid;
	visit->outcome.refused_count = visit->request.refused_count;
	visit->outcome.first_refusal = visit->request.first_refusal;
	return change_code(process, &visit->request, auxv_find(thread.auxv, AT_RANDOM));
}

static struct error *visit_stopped(struct visit *visit, struct stopped_process *process)
{
	struct error *err = patch_stopped(visit, process);
	if (!err)
		return NULL;
	// Any step fails in a way of its own once the process is gone.
	if (process_was_killed(process))
		err->code = ESRCH;
	return error_context(err, "cannot %s process %d",
			     visit->attaches ? "patch" : "restore the code of", visit->pid);
}

static void *visit_process(void *argument)
{
	struct visit *visit = argument;
	pthread_setname_np(pthread_self(), PATCHER_THREAD_NAME);
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
	if (!(visit->err = process_stop(visit->pid, &visit->process)))
		visit->err = visit_stopped(visit, &visit->process);
	uint64_t began = visit->process.stopped_at;
	process_release(&visit->process);
	visit->outcome.stopped_ns += began ? clock_ns(CLOCK_MONOTONIC) - began : 0;
	return NULL;
}

/* The child of a vfork has its parent's memory, which the parent's other threads may be running. */
static bool shares_parents_memory(const struct process *process)
{
	return syscall(SYS_kcmp, (long)process->pid, (long)process->parent, (long)KCMP_VM, 0L,
		       0L) == 0;
}

static atomic_bool wants_suspension;

static void note_suspension(UNUSED int signal)
{
	atomic_store(&wants_suspension, true);
}

static void await_visit(pthread_t thread, struct visit *visit)
{
	void *result = NULL;
	for (uint64_t began = clock_ns(CLOCK_MONOTONIC);;) {
		uint64_t limit = clock_ns(CLOCK_REALTIME) + 50 * NS_PER_MS;
		struct timespec time = { (time_t)(limit / NS_PER_S), (long)(limit % NS_PER_S) };
		if (pthread_timedjoin_np(thread, &result, &time) != ETIMEDOUT)
			break;
		process_collect_killed(visit->pid);
		if (clock_ns(CLOCK_MONOTONIC) - began > VISIT_TIMEOUT)
			pthread_cancel(thread);
	}
	if (result != PTHREAD_CANCELED)
		return;
	visit->outcome.stopped_ns += clock_ns(CLOCK_MONOTONIC) - visit->process.stopped_at;
	process_release(&visit->process);
	visit->err =
		error_new("cannot patch or restore process %d: it does not answer", visit->pid);
}

/* The visit has a thread of its own, whose end lets go of any thread that would not stop. */
static struct error *try_visit(struct visit *visit)
{
	// Ctrl-Z must wait, or the process would stay stopped for as long as the recorder does.
	// Blocking the signal here would only send it to another thread.
	struct sigaction original;
	sigaction(SIGTSTP,
		  &(struct sigaction){ .sa_handler = note_suspension, .sa_flags = SA_RESTART },
		  &original);
	pthread_t thread;
	int code = pthread_create(&thread, NULL, visit_process, visit);
	if (!code)
		await_visit(thread, visit);
	sigaction(SIGTSTP, &original, NULL);
	if (atomic_exchange(&wants_suspension, false))
		kill(getpid(), SIGTSTP);
	return code ? error_os(code, "cannot start a thread") : take_ptr(&visit->err);
}

static bool still_runs(const struct process *process)
{
	struct process present;
	return process_read(process->pid, &present) && present.start == process->start;
}

/* Tries again while the agent is busy, or while an exec takes the stopped threads away. */
static struct error *run_visit(struct visit *visit)
{
	struct process process;
	if (!process_read(visit->pid, &process))
		return error_os(ESRCH, "cannot attach to process %d", visit->pid);
	if (shares_parents_memory(&process))
		return NULL;
	for (int tries = 1;; tries++) {
		struct error *err = try_visit(visit);
		bool is_worth_repeating =
			err && (err->code == EBUSY || (err->code == ESRCH && still_runs(&process)));
		if (!is_worth_repeating)
			return err;
		if (tries == TRIES_MAX) {
			err->code = EBUSY;
			return err;
		}
		error_destroy(err);
		usleep(1000);
	}
}

struct error *live_patcher_attach(struct live_patcher *patcher, pid_t pid,
				  struct patch_outcome *ret)
{
	// Nothing has seen the vfork begin, so nothing would report that the child's exec escapes.
	struct process process;
	for (int i = 0;
	     i < VFORK_WAIT_MS && process_read(pid, &process) && shares_parents_memory(&process);
	     i++)
		usleep(1000);
	struct visit visit = { patcher, pid, .attaches = true };
	const char *reason = process_why_unpatchable(pid);
	struct error *err = reason ? error_new("cannot patch process %d: %s", pid, reason) :
				     run_visit(&visit);
	*ret = visit.outcome;
	return err;
}

struct error *live_patcher_detach(struct live_patcher *patcher, pid_t pid)
{
	struct visit visit = { patcher, pid, .attaches = false };
	return agent_image_find(&patcher->image, process_living_thread(pid)) ? run_visit(&visit) :
									       NULL;
}

struct held_command {
	struct stopped_process process;
	bool has_waited;
	bool is_stopped;
};

struct error *held_command_create(pid_t pid, struct held_command **ret)
{
	*ret = xcalloc(1, sizeof(**ret));
	return process_stop_at_exec(pid, &(*ret)->process);
}

struct error *held_command_patch(struct held_command *command, struct live_patcher *patcher,
				 const struct elf_object *program, struct patch_outcome *ret)
{
	if (!command->has_waited)
		command->is_stopped = process_await_exec(&command->process);
	command->has_waited = true;
	struct visit visit = { patcher, command->process.pid, true, .static_program = program };
	struct error *err = command->is_stopped ? patch_stopped(&visit, &command->process) : NULL;
	*ret = visit.outcome;
	return err ? error_context(err, "cannot patch '%s'", program->path) : NULL;
}

void held_command_release(struct held_command *command)
{
	if (command)
		process_release(&command->process);
	free(command);
}
