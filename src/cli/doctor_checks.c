#include "cli/doctor_checks.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/rseq.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/memory.h"
#include "kernel/attach/extra_contexts.h"
#include "kernel/attach/tracefs.h"
#include "kernel/sources/scheduler.h"
#include "kernel/tracer.h"
#include "record/common/cpus.h"
#include "record/common/timebase.h"
#include "runtime/shm/rundir_files.h"
#include "target/preload_env.h"

#define ROOM_WANTED (16 * MIB)

static void note(struct checkup *checkup, const char *name, enum verdict verdict, char *detail)
{
	*array_push(checkup->items, checkup->count) = (struct finding){ name, verdict, detail };
}

/* Takes the error, and gives whether there was none. */
static bool note_result(struct checkup *checkup, const char *name, struct error *err,
			const char *fine)
{
	note(checkup, name, err ? VERDICT_MISSING : VERDICT_OK, xstrdup(err ? err->message : fine));
	error_destroy(err);
	return !err;
}

static void check_run_directory(struct checkup *checkup)
{
	const char *path = rundir_path(getenv(RUNDIR_VARIABLE));
	scoped_fd int run_fd = rundir_open(path, true);
	scoped_fd int own_fd =
		run_fd < 0 ? run_fd : rundir_open_user_dir(run_fd, geteuid(), geteuid(), true);
	struct statvfs room;
	if (own_fd < 0 || fstatvfs(own_fd, &room) < 0) {
		note_result(checkup, "applications",
			    error_advise(error_os(own_fd < 0 ? -own_fd : errno,
						  "cannot use the run directory '%s'", path),
					 "set " RUNDIR_VARIABLE " to another, for applications "
					 "too"),
			    NULL);
		return;
	}
	uint64_t free_bytes = room.f_bavail * room.f_frsize;
	bool is_tight = room.f_blocks && free_bytes < ROOM_WANTED;
	note(checkup, "applications", is_tight ? VERDICT_LIMITED : VERDICT_OK,
	     xasprintf("%s, through %s, which has %s free%s",
		       geteuid() ? "this user's" : "every user's", path,
		       size_format(free_bytes).text,
		       is_tight ? "; buffers will be small, unless " RUNDIR_VARIABLE " names a "
				  "roomier "
				  "directory" :
				  ""));
}

static void check_speed(struct checkup *checkup)
{
	note(checkup, "rseq", __rseq_size ? VERDICT_OK : VERDICT_LIMITED,
	     xstrdup(__rseq_size ? "applications write to a ring for each CPU" :
				   "applications use slower rings; let glibc register rseq, and "
				   "run on a real kernel"));
	scoped_free struct timebase *timebase = xcalloc(1, sizeof(*timebase));
	struct error *err = timebase_init(timebase, true);
	note(checkup, "fast clock", err ? VERDICT_LIMITED : VERDICT_OK,
	     xstrdup(err ? err->message : "--clock fast can read the processor's counter"));
	error_destroy(err);
}

/* Attaches with nobody in scope. */
static struct error *try_attaching(struct kernel_catalog *catalog, const struct rules *rules)
{
	struct tracer_options options = { catalog, rules, &(struct contexts){ 0 },
					  .scope.pids = &(struct number_list){ 0 } };
	struct error *err = kernel_catalog_finalise(catalog, error_destroy);
	if (!err)
		err = geometry_plan(&options.geometry, options.scope.pids, RING_SIZE_MIN,
				    UINT64_MAX);
	if (err)
		return err;
	scoped(tracer_destroy) struct tracer tracer;
	return tracer_init(&tracer, &options, error_destroy);
}

static void check_source(struct checkup *checkup, const char *name, const char *selector,
			 const char *fine)
{
	scoped(rules_destroy) struct rules rules = RULES_INIT;
	rules_add_default(&rules, selector);
	scoped(kernel_catalog_destroy) struct kernel_catalog catalog;
	struct error *err = kernel_catalog_init(
		&catalog, &(struct catalog_request){ &rules, .depth = DEPTH_ADDRESSES });
	note_result(checkup, name, err ? err : try_attaching(&catalog, &rules), fine);
}

static void check_kernel(struct checkup *checkup)
{
	static const char *const sources[][3] = {
		{ "scheduling", "kernel:sched_switch", "-k, with LTTng's events" },
		{ "system calls", "syscall:openat", "-e syscall:NAME" },
		{ "tracepoints", "kernel:signal_generate",
		  "-e kernel:NAME; 'weft events -k' lists them" },
		{ "kprobes", "kretprobe:do_nanosleep", "-e kprobe:SYMBOL, -e kretprobe:SYMBOL" },
		{ "sampling", "sample:99hz", "-e sample:99hz, -e sample:page-faults" },
	};
	bool may = note_result(checkup, "privileges", kernel_check_privileges(),
			       "this user may load eBPF");
	bool can = may && note_result(checkup, "lockdown", kernel_check_lockdown(),
				      "does not forbid tracing");
	scoped(kernel_types_destroy) struct kernel_types types;
	can &= note_result(checkup, "BTF", kernel_types_load(&types),
			   "the kernel describes its types");
	scoped_fd int tracefs_fd = -1;
	can &= may && note_result(checkup, "tracefs", tracefs_open(&tracefs_fd),
				  "the kernel describes its events");
	for (size_t i = 0; i < COUNT_OF(sources); i++) {
		if (can)
			check_source(checkup, sources[i][0], sources[i][1], sources[i][2]);
		else
			note(checkup, sources[i][0], VERDICT_MISSING,
			     xstrdup("needs what is missing above"));
	}
	note_result(checkup, "kernel stacks",
		    can ? kernel_check_stacks(&(unsigned){ 0 }) :
			  error_new("needs what is missing above"),
		    "--stack");
	struct perf_event_spec cycles = { .type = PERF_TYPE_HARDWARE,
					  .config = { PERF_COUNT_HW_CPU_CYCLES } };
	struct perf_event_attr attributes = perf_event_spec_attributes(&cycles);
	attributes.exclude_kernel = 1;
	scoped_fd int cycles_fd = perf_open(&attributes, 0, -1);
	note_result(checkup, "hardware counters",
		    cycles_fd < 0 ? perf_open_error(&cycles, "cycles", errno) : NULL,
		    "-e sample:cycles, -t perf:cpu:cycles");
	struct error *err = can ? probes_check_support(true) :
				  error_new("needs what is missing above");
	if (err || probes_have_multi_links())
		note_result(checkup, "uprobes", err,
			    "-e uprobe:FILE:SYMBOL, -e uretprobe:FILE:SYMBOL, -e "
			    "usdt:FILE:PROVIDER:NAME");
	else
		note(checkup, "uprobes", VERDICT_LIMITED,
		     xstrdup("they work, but many are slow to stop; Linux 6.10 has links that are "
			     "not"));
}

static void check_lttng(struct checkup *checkup)
{
	scoped_free char *directory = NULL;
	struct error *err = preload_find_directory(&directory);
	uint32_t pid;
	size_t count = err ? 0 : processes_with_real_lttng(&pid);
	if (count)
		note(checkup, "LTTng programs", VERDICT_LIMITED,
		     xasprintf("process %u%s is on the real LTTng-UST, whose events weft cannot "
			       "see; " REAL_LTTNG_ADVICE,
			       pid, count > 1 ? ", like others," : ""));
	else
		note_result(checkup, "LTTng programs", err,
			    "they are traced as a COMMAND, or after 'weft run'");
}

void checkup_run(struct checkup *ret)
{
	*ret = (struct checkup){ 0 };
	check_run_directory(ret);
	check_speed(ret);
	check_lttng(ret);
	check_kernel(ret);
}

void checkup_destroy(struct checkup *checkup)
{
	for (size_t i = 0; i < checkup->count; i++)
		free(checkup->items[i].detail);
	free(checkup->items);
}
