/* `weft doctor`, which finds out what this machine and user can trace by trying each feature. */
#include <errno.h>
#include <stdlib.h>
#include <sys/rseq.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/document.h"
#include "base/file.h"
#include "base/memory.h"
#include "cli/commands.h"
#include "cli/common/results.h"
#include "cli/common/rule_options.h"
#include "cli/common/terminal.h"
#include "kernel/attach/extra_contexts.h"
#include "kernel/attach/tracefs.h"
#include "kernel/sources/scheduler.h"
#include "kernel/tracer.h"
#include "record/common/cpus.h"
#include "record/common/timebase.h"
#include "runtime/shm/code_window.h"
#include "runtime/shm/rundir_files.h"
#include "target/preload_env.h"

/* With less free space than this, the run directory limits the size of the buffers. */
#define RUNDIR_SPACE_WANTED (16 * MIB)

#define NEEDS_EARLIER_CHECK "needs what is missing above"

enum check_status { CHECK_OK, CHECK_LIMITED, CHECK_MISSING };

struct doctor {
	const char *output;
	bool json;
	struct results results;
};

static const struct option doctor_options[] = {
	{ 'o', "output", "FILE", option_text, .offset = offsetof(struct doctor, output) },
	{ 0, "json", NULL, option_flag, .offset = offsetof(struct doctor, json) },
	{ 0 },
};

/* Unless `status` is CHECK_OK, `detail` gives the cause and the remedy. */
static void print_check(struct doctor *doctor, const char *name, enum check_status status,
			const char *detail)
{
	static const char *const words[] = {
		[CHECK_OK] = "ok", [CHECK_LIMITED] = "limited", [CHECK_MISSING] = "missing"
	};
	struct document document = document_json_or_plain(&doctor->results.text, doctor->json);
	document_open_object(&document, NULL);
	if (doctor->json) {
		document_text(&document, "check", name);
		document_text(&document, "status", words[status]);
	} else {
		text_printf(&doctor->results.text, "%-14s %-8s ", name, words[status]);
	}
	document_title(&document, "detail", detail);
	document_close(&document);
}

/* Prints "missing" with the message of `err`, which it destroys, or else "ok". Returns `!err`. */
static bool print_outcome(struct doctor *doctor, const char *name, struct error *err,
			  const char *detail_if_ok)
{
	print_check(doctor, name, err ? CHECK_MISSING : CHECK_OK,
		    err ? err->message : detail_if_ok);
	error_destroy(err);
	return !err;
}

static void check_run_directory(struct doctor *doctor)
{
	const char *path = rundir_path(getenv(RUNDIR_VARIABLE));
	scoped_fd int run_fd = rundir_open(path, true);
	scoped_fd int user_fd =
		run_fd < 0 ? run_fd : rundir_open_user_dir(run_fd, geteuid(), geteuid(), true);
	struct statvfs space;
	if (user_fd < 0 || fstatvfs(user_fd, &space) < 0) {
		print_outcome(
			doctor, "applications",
			error_advise(
				error_os(user_fd < 0 ? -user_fd : errno,
					 "cannot use the run directory '%s'", path),
				"set " RUNDIR_VARIABLE
				" to another directory, both for weft and for the applications"),
			NULL);
		return;
	}
	uint64_t free_bytes = space.f_bavail * space.f_frsize;
	bool is_tight = space.f_blocks && free_bytes < RUNDIR_SPACE_WANTED;
	scoped_free char *detail = xasprintf(
		"%s programs can be traced, through %s, which has %s free%s",
		geteuid() ? "this user's" : "every user's", path, size_format(free_bytes).text,
		is_tight ? "; buffers will be small, unless " RUNDIR_VARIABLE
			   " names a directory with more space" :
			   "");
	print_check(doctor, "applications", is_tight ? CHECK_LIMITED : CHECK_OK, detail);
}

static void check_speed(struct doctor *doctor)
{
	print_check(doctor, "rseq", __rseq_size ? CHECK_OK : CHECK_LIMITED,
		    __rseq_size ? "applications write to a ring for each CPU" :
				  "applications use slower rings; let glibc register rseq, and run "
				  "on a real kernel");
	scoped_free struct timebase *timebase = xcalloc(1, sizeof(*timebase));
	struct error *err = timebase_init(timebase, true);
	print_check(doctor, "fast clock", err ? CHECK_LIMITED : CHECK_OK,
		    err ? err->message : "--clock fast can read the processor's counter");
	error_destroy(err);
}

/* Attaches to the events of `rules` with an empty scope, so that no process is traced. */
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

static void check_source(struct doctor *doctor, const char *name, const char *selector,
			 const char *detail_if_ok)
{
	scoped(rules_destroy) struct rules rules = RULES_INIT;
	rules_add_default(&rules, selector);
	scoped(kernel_catalog_destroy) struct kernel_catalog catalog;
	struct error *err = kernel_catalog_init(
		&catalog, &(struct catalog_request){ &rules, .depth = DEPTH_ADDRESSES });
	print_outcome(doctor, name, err ? err : try_attaching(&catalog, &rules), detail_if_ok);
}

static void check_kernel(struct doctor *doctor)
{
	static const char *const sources[][3] = {
		{ "scheduling", "kernel:sched_switch", "-k, with LTTng's events" },
		{ "system calls", "syscall:openat", "-e syscall:NAME" },
		{ "tracepoints", "kernel:signal_generate",
		  "-e kernel:NAME; 'weft events -k' lists them" },
		{ "kprobes", "kretprobe:do_nanosleep", "-e kprobe:SYMBOL, -e kretprobe:SYMBOL" },
		{ "sampling", "sample:99hz", "-e sample:99hz, -e sample:page-faults" },
	};
	bool is_privileged = print_outcome(doctor, "privileges", kernel_check_privileges(),
					   "this user may load eBPF");
	bool can_trace = is_privileged && print_outcome(doctor, "lockdown", kernel_check_lockdown(),
							"does not forbid tracing");
	scoped(kernel_types_destroy) struct kernel_types types;
	can_trace &= print_outcome(doctor, "BTF", kernel_types_load(&types),
				   "the kernel describes its types");
	scoped_fd int tracefs_fd = -1;
	can_trace &= is_privileged && print_outcome(doctor, "tracefs", tracefs_open(&tracefs_fd),
						    "the kernel describes its events");
	for (size_t i = 0; i < COUNT_OF(sources); i++) {
		if (can_trace)
			check_source(doctor, sources[i][0], sources[i][1], sources[i][2]);
		else
			print_check(doctor, sources[i][0], CHECK_MISSING, NEEDS_EARLIER_CHECK);
	}
	print_outcome(doctor, "kernel stacks",
		      can_trace ? kernel_check_stacks(&(unsigned){ 0 }) :
				  error_new(NEEDS_EARLIER_CHECK),
		      "--stack");
	struct perf_event_spec cycles = { .type = PERF_TYPE_HARDWARE,
					  .config = { PERF_COUNT_HW_CPU_CYCLES } };
	struct perf_event_attr attributes = perf_event_spec_attributes(&cycles);
	attributes.exclude_kernel = 1;
	scoped_fd int cycles_fd = perf_open(&attributes, 0, -1);
	print_outcome(doctor, "hardware counters",
		      cycles_fd < 0 ? perf_open_error(&cycles, "cycles", errno) : NULL,
		      "-e sample:cycles, -t perf:cpu:cycles");
	struct error *err = can_trace ? probes_check_support(true) : error_new(NEEDS_EARLIER_CHECK);
	if (err || probes_have_multi_links())
		print_outcome(doctor, "uprobes", err,
			      "-e uprobe:FILE:SYMBOL, -e uretprobe:FILE:SYMBOL, -e "
			      "usdt:FILE:PROVIDER:NAME");
	else
		print_check(doctor, "uprobes", CHECK_LIMITED,
			    "they work, but detaching many of them is slow before Linux 6.10");
}

static void check_patching(struct doctor *doctor)
{
	if (!MACHINE_CAN_PATCH) {
		print_check(doctor, "patched probes", CHECK_LIMITED,
			    "weft patches only x86-64, so probes need root");
		return;
	}
	scoped_free char *agent = NULL;
	struct error *err = preload_find_agent(&agent);
	scoped_free char *scope = file_read_system("/proc/sys/kernel/yama/ptrace_scope");
	if (!err && scope && *scope > (geteuid() ? '0' : '2'))
		print_check(doctor, "patched probes", CHECK_LIMITED,
			    "they work for a COMMAND, but kernel.yama.ptrace_scope forbids -p");
	else
		print_outcome(doctor, "patched probes", err, "-e uprobe:FILE:SYMBOL without root");
}

static void check_lttng(struct doctor *doctor)
{
	scoped_free char *directory = NULL;
	struct error *err = preload_find_directory(&directory);
	uint32_t pid;
	size_t count = err ? 0 : processes_with_real_lttng(&pid);
	if (!count) {
		print_outcome(doctor, "LTTng programs", err,
			      "they are traced as a COMMAND, or after 'weft run'");
		return;
	}
	scoped_free char *detail = xasprintf("process %u%s is on the real LTTng-UST, whose events "
					     "weft cannot see; " REAL_LTTNG_ADVICE,
					     pid, count > 1 ? ", like others," : "");
	print_check(doctor, "LTTng programs", CHECK_LIMITED, detail);
}

int doctor_run(char **args)
{
	struct doctor doctor = { 0 };
	const struct option_group groups[] = { { doctor_options, &doctor }, { 0 } };
	struct error *err = options_parse(&(struct usage){ "doctor", groups, false }, args);
	if (!err && *args)
		err = error_usage("doctor takes no operand, but got '%s'", *args);
	if (err || (err = results_open(&doctor.results, doctor.output)))
		return fail(err);
	check_run_directory(&doctor);
	check_speed(&doctor);
	check_lttng(&doctor);
	check_patching(&doctor);
	check_kernel(&doctor);
	err = results_close(&doctor.results);
	return err ? fail(err) : EXIT_SUCCESS;
}
