#include "kernel/attach/hooks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>

#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "bpf/filter.h"
#include "bpf/loader.h"
#include "bpf/write_record.h"
#include "kernel/attach/kprobe_multi.h"
#include "kernel/attach/trial_process.h"

enum { LOADERS_MAX = 8, DETACHERS_MAX = 32 };

uint16_t hooks_add_event_type(struct hooks *hooks, const struct kernel_event *event)
{
	if (!hooks->event_count)
		*array_push(hooks->events, hooks->event_count) = NULL;
	*array_push(hooks->events, hooks->event_count) = event;
	return hooks->event_count - 1;
}

/* Emits an event with the id `type`, or with the id that its tracepoint's link has if that is 0. */
static void emit_event(struct hooks *hooks, struct generator *gen, const struct kernel_event *event,
		       uint16_t type)
{
	scoped(program_destroy) struct filter_program filter;
	error_keep_first(&gen->error,
			 filter_bind(hooks->rules, event,
				     (struct bind_request){ &event->type, .filters = ALL_FILTERS },
				     &filter));
	label rejected = asm_label(&gen->code);
	emit_filter(gen, event, &filter, rejected);
	if (type)
		frame_store(&gen->code, FRAME_TYPE, type);
	else
		tracepoint_emit_type(gen);
	emit_record(gen, event);
	asm_goto(&gen->code, gen->done);
	asm_place(&gen->code, rejected);
	emit_count_if_unread(gen);
}

void hooks_emit_event(struct hooks *hooks, struct generator *gen, const struct kernel_event *event)
{
	emit_event(hooks, gen, event, hooks_add_event_type(hooks, event));
}

uint32_t raw_tracepoint_find(const struct running_kernel *kernel, const char *name)
{
	scoped_free char *type = xasprintf("btf_trace_%s", name);
	return kernel_types_find(&kernel->types, BTF_KIND_TYPEDEF, type);
}

static struct error *add_hook(struct hooks *hooks, struct generator *gen, enum program_kind kind,
			      uint32_t target, struct hook hook)
{
	hook.program_fd = -1;
	struct error *err = program_image_make(gen, kind, target, &hook.image);
	*array_push(hooks->items, hooks->count) = hook;
	hooks->needs_polling |= gen->must_not_wake;
	return err ? error_context(err, "cannot trace %s", hook.title) : NULL;
}

struct error *hooks_add_raw_tracepoint(struct hooks *hooks, struct generator *gen, const char *name,
				       struct hook hook)
{
	uint32_t target = raw_tracepoint_find(hooks->kernel, name);
	if (!target)
		return error_new("this kernel has no tracepoint '%s'%s", name,
				 text_has_prefix(name, "sys_") ?
					 "; use one built with CONFIG_FTRACE_SYSCALLS" :
					 "");
	return add_hook(hooks, gen, PROGRAM_RAW_TRACEPOINT, target, hook);
}

struct error *hooks_add_tracepoint(struct hooks *hooks, struct generator *gen,
				   const struct kernel_event *event, uint32_t id, struct hook hook)
{
	hook.tracepoint.id = id;
	hook.tracepoint.type = hooks_add_event_type(hooks, event);
	emit_event(hooks, gen, event, 0);
	struct error *err = add_hook(hooks, gen, PROGRAM_TRACEPOINT, 0, hook);
	if (err)
		return err;
	struct hook *added = &hooks->items[hooks->count - 1];
	const struct machine_code *code = &added->image.code;
	struct string_map_entry *first = string_map_enter(
		&hooks->tracepoint_slots,
		(struct string_key){ code->instructions, code->count * sizeof(*code->instructions),
				     0 });
	if (!first->value)
		first->value = (void *)(uintptr_t)hooks->count;
	added->tracepoint.slot = (uintptr_t)first->value - 1;
	return NULL;
}

struct error *hooks_add_sample(struct hooks *hooks, struct generator *gen, struct hook hook)
{
	hooks->has_samples = true;
	return add_hook(hooks, gen, PROGRAM_SAMPLE, 0, hook);
}

struct error *hooks_add_probes(struct hooks *hooks, struct generator *gen, struct hook hook,
			       bool shares_kernel_links)
{
	bool in_files = hook.attach_point_count && hook.attach_points->object;
	hooks->has_user_probes |= in_files;
	enum program_kind kind = shares_kernel_links ? PROGRAM_MULTI_KPROBE : PROGRAM_PROBE;
	if (in_files && !hooks->uprobes.is_open && probes_have_multi_links())
		kind = PROGRAM_MULTI_UPROBE;
	struct error *err = add_hook(hooks, gen, kind, 0, hook);
	return err || !in_files ? err : probes_check_support(true);
}

static struct error *place_probes(struct hooks *hooks, const struct hook *hook, uint32_t pid)
{
	struct link_target target = { hook->program_fd, hook->image.kind != PROGRAM_PROBE, pid,
				      pid && hooks->uprobes.is_open ? &hooks->uprobes : NULL };
	return links_add(&hooks->links, &target, hook->attach_points, hook->attach_point_count);
}

struct error *hooks_probe_process(struct hooks *hooks, uint32_t pid)
{
	struct error *err = NULL;
	for (const struct hook *hook = hooks->items; hook < hooks->items + hooks->count && !err;
	     hook++)
		err = hook->attach_point_count && hook->attach_points->object ?
			      place_probes(hooks, hook, pid) :
			      NULL;
	return err;
}

static struct error *place_probes_on_trial(struct hooks *hooks, const struct hook *hook)
{
	pid_t pid = trial_process_start();
	if (pid < 0)
		return error_os(errno, "cannot start a process to try the probes in");
	struct error *err = place_probes(hooks, hook, pid);
	trial_process_end(pid);
	return err;
}

/*
 * Attaches a hook's probes, for all processes unless they are confined. The kernel checks a probed
 * instruction only when some process has the file mapped, and a later refusal is silent. So this
 * maps each file meanwhile.
 */
static struct error *attach_probes(struct hooks *hooks, const struct hook *hook)
{
	bool is_confined = hook->attach_points->object && hooks_confine_uprobes(hooks);
	// Links for one process each are slow to make, and with -p the first is trial enough.
	if (is_confined && !hooks->uprobes.is_open && hooks->scope.request.pids->count)
		return NULL;
	struct map mappings = { 0 };
	for (const struct attach_point *attach_point = hook->attach_points;
	     attach_point < hook->attach_points + hook->attach_point_count; attach_point++)
		if (attach_point->object && !map_get(&mappings, (uintptr_t)attach_point->object))
			map_put(&mappings, (uintptr_t)attach_point->object,
				mmap(NULL, attach_point->object->size, PROT_READ, MAP_PRIVATE,
				     attach_point->object->fd, 0));
	struct error *err = is_confined ? place_probes_on_trial(hooks, hook) :
					  place_probes(hooks, hook, 0);
	for (size_t i = 0; i < mappings.capacity; i++)
		if (mappings.entries[i].value && mappings.entries[i].value != MAP_FAILED)
			munmap(mappings.entries[i].value,
			       ((const struct elf_object *)(uintptr_t)mappings.entries[i].key)
				       ->size);
	map_destroy(&mappings, NULL);
	return err;
}

static void load_one(void *argument, size_t index)
{
	// The longest programs are queued last, and should begin to load first.
	struct hooks *hooks = argument;
	struct hook *hook = &hooks->items[hooks->count - 1 - index];
	if (hook->image.kind != PROGRAM_TRACEPOINT || hook == &hooks->items[hook->tracepoint.slot])
		hook->error = program_image_load(&hook->image, &hook->program_fd);
}

static int attach_to_event(struct hook *hook, uint32_t cpu)
{
	scoped_fd int fd = perf_open(&hook->event, -1, (int)cpu);
	return fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_BPF, hook->program_fd) == 0 ? take_fd(&fd) :
										     -1;
}

static struct error *attach_sample(struct hooks *hooks, struct hook *hook)
{
	const struct kernel_memory *memory = hooks->config.memory;
	for (uint32_t i = 0; i < memory->ring_count; i++) {
		int fd = attach_to_event(hook, memory->ring_cpus[i]);
		if (fd < 0)
			return error_os(errno, "cannot sample on CPU %u", memory->ring_cpus[i]);
		*array_push(hooks->links.items, hooks->links.count) = (struct link){ .fd = fd };
	}
	return NULL;
}

/* Returns an error, unless tracing can go on without the hook that the kernel refused. */
static struct error *note_refusal(const struct hook *hook, int code)
{
	struct error *err = error_os(code, "the kernel would not attach a program");
	if (!hook->why_untraceable || code == EMFILE || code == ENFILE || code == ENOMEM)
		return error_context(err, "cannot trace %s", hook->title);
	*hook->why_untraceable = xstrdup(err->message);
	error_destroy(err);
	return NULL;
}

static struct error *attach_tracepoint(struct hooks *hooks, struct hook *hook)
{
	struct tracepoint_links *tracepoints = &hooks->tracepoints;
	struct error *err =
		tracepoints->is_open ?
			NULL :
			tracepoint_links_open(tracepoints, &hooks->config, hooks->count);
	scoped_fd int program_fd = take_fd(&hook->program_fd);
	if (!err && program_fd >= 0)
		err = tracepoint_links_set_program(tracepoints, hook->tracepoint.slot, program_fd);
	if (err)
		return err;
	int code = tracepoint_links_add(tracepoints, hook->tracepoint.id, hook->tracepoint.slot,
					hook->tracepoint.type, hooks->config.memory->ring_cpus[0]);
	return code ? note_refusal(hook, code) : NULL;
}

static struct error *attach_one(struct hooks *hooks, struct hook *hook)
{
	if (hook->image.kind >= PROGRAM_PROBE)
		return hook->attach_point_count ? attach_probes(hooks, hook) : NULL;
	if (hook->image.kind == PROGRAM_SAMPLE)
		return attach_sample(hooks, hook);
	int fd = bpf_raw_tracepoint_open(NULL, hook->program_fd);
	if (fd < 0)
		return note_refusal(hook, errno);
	*array_push(hooks->links.items, hooks->links.count) = (struct link){ .fd = fd };
	return NULL;
}

struct error *hooks_attach(struct hooks *hooks)
{
	parallel_for(hooks->count - hooks->attached, MIN(get_nprocs(), LOADERS_MAX), load_one,
		     hooks);
	struct error *err = NULL;
	for (struct hook *hook = hooks->items + hooks->attached; hook < hooks->items + hooks->count;
	     hook++)
		if (hook->error)
			error_keep_first(&err, error_context(take_ptr(&hook->error),
							     "cannot trace %s", hook->title));
	// The perf events of tracepoints are closed last, so they must be the oldest; see
	// detach_one().
	for (size_t i = hooks->attached; i < hooks->count && !err; i++)
		if (hooks->items[i].image.kind == PROGRAM_TRACEPOINT)
			err = attach_tracepoint(hooks, &hooks->items[i]);
	for (; hooks->attached < hooks->count && !err; hooks->attached++)
		if (hooks->items[hooks->attached].image.kind != PROGRAM_TRACEPOINT)
			err = attach_one(hooks, &hooks->items[hooks->attached]);
	return err;
}

void hooks_own_fd(struct hooks *hooks, int fd)
{
	*array_push(hooks->owned_fds.items, hooks->owned_fds.count) = fd;
}

uint64_t hooks_count_misses(const struct hooks *hooks)
{
	uint64_t count = tracepoint_links_misses(&hooks->tracepoints);
	for (const struct hook *hook = hooks->items; hook < hooks->items + hooks->count; hook++)
		if (!hook->records_nothing && hook->program_fd >= 0)
			count += program_misses(hook->program_fd);
	for (size_t i = 0; i < hooks->links.count; i++)
		if (hooks->links.items[i].counts_misses)
			count += kprobe_multi_misses(hooks->links.items[i].fd);
	return count;
}

size_t hooks_count_slow_links(const struct hooks *hooks)
{
	size_t count = tracepoint_links_count_slow(&hooks->tracepoints, hooks->kernel->tracefs_fd);
	for (size_t i = 0; i < hooks->links.count; i++)
		count += hooks->links.items[i].is_slow_to_close;
	return count;
}

/*
 * Detaches in reverse order, because removing the older of a tracepoint's two programs waits for a
 * grace period.
 */
static void detach_one(void *argument, size_t index)
{
	const struct links *links = argument;
	close(links->items[links->count - 1 - index].fd);
}

void hooks_detach(struct hooks *hooks)
{
	// Closing a probe or a perf event waits for grace periods, of which some can be shared.
	size_t threads = hooks->has_user_probes ? hooks->links.count :
						  hooks_count_slow_links(hooks);
	parallel_for(hooks->links.count, MIN(threads, DETACHERS_MAX), detach_one, &hooks->links);
	links_destroy(&hooks->links);
	uprobe_events_destroy(&hooks->uprobes);
	for (struct hook *hook = hooks->items; hook < hooks->items + hooks->count; hook++) {
		close_indirect(&hook->program_fd);
		machine_code_destroy(&hook->image.code);
		free(hook->attach_points);
	}
	string_map_destroy(&hooks->tracepoint_slots, NULL);
	close_indirect(&hooks->calls.fd);
	for (size_t i = 0; i < hooks->owned_fds.count; i++)
		close((int)hooks->owned_fds.items[i]);
	free(hooks->owned_fds.items);
	free(hooks->items);
	// This comes last, because whatever goes on detaching tracepoints would slow down the rest.
	tracepoint_links_destroy(&hooks->tracepoints, hooks->kernel->tracefs_fd);
}
