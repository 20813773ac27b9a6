#include "kernel/sources/probe/methods.h"

#include <fcntl.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/memory.h"
#include "binary/mapped_files.h"
#include "kernel/attach/uprobe_safety.h"
#include "probe/finder.h"
#include "probe/patch_sites.h"

/*
 * Chooses the instructions that get a uprobe: the entry, the back edges and, unless a uretprobe is
 * safe, the returns. Returns why the place cannot be probed, or NULL.
 */
static const char *plan_uprobes(struct kernel_catalog *catalog, struct probe *probe)
{
	struct code_reader *reader = catalog_code_reader(catalog, probe->object);
	if (probe->is_start)
		probe->probe_address = code_entry_probe_address(reader, probe->address);
	const char *reason = code_check_probe_address(
		reader, probe->probe_address, probe->is_start || probe->target == PROBE_USDT);
	if (!reason && code_is_call(reader, probe->probe_address) && !uprobes_on_calls_are_safe())
		reason = "the instruction there is a call, and on this kernel a probe on a call "
			 "kills a process that has a shadow stack";
	if (!reason && probe->is_start)
		code_find_back_edges(reader, probe->address, probe->probe_address,
				     &probe->back_edges);
	if (reason || probe->form == PROBE_HIT)
		return reason;
	// The function that one of the C library's resolvers chooses is the library's own code.
	probe->exit_points.uses_return_probe =
		((probe->is_resolver && code_is_self_contained(reader, probe->symbol->name)) ||
		 code_allows_uretprobe(reader, probe->address)) &&
		uretprobes_are_safe();
	return probe->exit_points.uses_return_probe ?
		       NULL :
		       code_find_exit_points(reader, probe->address, &probe->exit_points);
}

/* The state of choosing. */
struct choice {
	struct kernel_catalog *catalog;
	struct map traps; /* by its code_key(), how many uprobes each instruction gets */
	size_t kernel_count;
};

/* Returns the number of instructions that get a uprobe, and with `nth` below that, its address. */
static size_t trap_at(const struct probe *probe, size_t nth, uint64_t *ret)
{
	size_t edges = probe->back_edges.count, count = 1 + edges + probe->exit_points.count;
	if (nth < count)
		*ret = !nth	    ? probe->probe_address :
		       nth <= edges ? probe->back_edges.items[nth - 1].address :
				      probe->exit_points.items[nth - 1 - edges].address;
	return count;
}

/*
 * Returns whether a process has a patch that may cover one of the probe's instructions. The kernel
 * would run the file's instruction there, and then go on in the middle of the patch.
 */
static bool is_patched_in(uint32_t pid, const struct probe *probe)
{
	enum { BREAKPOINT = 0xcc };
	static const uint8_t patch_opcodes[] = { 0xe8, 0xe9, 0xeb };
	scoped(mapped_files_destroy) struct mapped_files files;
	error_destroy(mapped_files_read(pid, &files));
	scoped_free char *path = xasprintf("/proc/%u/mem", pid);
	scoped_fd int fd = MACHINE_CAN_PATCH ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	uint64_t address, offset;
	for (const struct mapped_file *file = files.items;
	     fd >= 0 && file < files.items + files.count; file++) {
		for (size_t i = 0;
		     file->inode == probe->object->inode && i < trap_at(probe, i, &address); i++) {
			uint8_t in_file[WINDOW_SIZE_MAX], in_memory[WINDOW_SIZE_MAX];
			if (!object_offset_of(probe->object, address, PF_X, &offset) ||
			    offset - file->offset >= file->end - file->start)
				continue;
			size_t before = MIN(offset - file->offset, sizeof(in_file) - 1),
			       size = before + 1;
			if (pread(probe->object->fd, in_file, size, (off_t)(offset - before)) !=
				    (ssize_t)size ||
			    pread(fd, in_memory, size,
				  (off_t)(file->start + offset - file->offset - before)) !=
				    (ssize_t)size)
				continue;
			for (size_t at = 0; at < size; at++)
				if (in_memory[at] != in_file[at] &&
				    (at == before ? in_memory[at] != BREAKPOINT :
						    memchr(patch_opcodes, in_memory[at],
							   sizeof(patch_opcodes)) != NULL))
					return true;
		}
	}
	return false;
}

/* `kernel_reason` is NULL if the kernel's probes are not allowed. The caller frees the result. */
static char *describe_refusal(const struct choice *choice, const struct probe *probe,
			      const char *kernel_reason)
{
	const char *advice = choice->catalog->request.methods.kernel_advice;
	scoped_free char *reason = kernel_reason ? xstrdup(kernel_reason) :
						   xasprintf("it cannot be patched, since %s; %s",
							     probe->why_unpatched, advice);
	return probe_describe_failure(probe, reason);
}

/*
 * Returns whether one of the probe's instructions has many uprobes already. Each further one there
 * needs a link of its own, which slows down every fork and the end of the recording.
 */
static bool is_crowded(const struct choice *choice, const struct probe *probe)
{
	enum { SHARERS_MAX = 4 };
	uint64_t address;
	for (size_t i = 0; i < trap_at(probe, i, &address); i++)
		if ((uintptr_t)map_get(&choice->traps, code_key(probe->object, address)) >=
		    SHARERS_MAX)
			return true;
	return false;
}

static void leave_to_kernel(struct choice *choice, struct event_site *site)
{
	struct probe *probe = probe_of(site);
	const struct catalog_request *request = &choice->catalog->request;
	if (request->methods.lacks_kernel) {
		site->why_untraceable = describe_refusal(choice, probe, NULL);
		return;
	}
	const char *reason =
		request->methods.patches && !site->is_named && choice->kernel_count >= PROBES_MAX ?
			"it cannot be patched, and the kernel's probes are at their limit" :
			plan_uprobes(choice->catalog, probe);
	if (!reason && request->methods.patches && !site->is_named && is_crowded(choice, probe))
		reason = "it cannot be patched, and it shares an exit with too many of the "
			 "kernel's probes";
	for (size_t i = 0; !reason && request->pids && i < request->pids->count; i++)
		if (is_patched_in(request->pids->items[i], probe))
			reason = "the process has a patch there, which a kernel probe would break; "
				 "use --probe-by patch";
	if (reason) {
		site->why_untraceable = describe_refusal(choice, probe, reason);
		return;
	}
	choice->kernel_count++;
	uint64_t address;
	for (size_t i = 0; i < trap_at(probe, i, &address); i++) {
		uint64_t key = code_key(probe->object, address);
		map_put(&choice->traps, key, (void *)((uintptr_t)map_get(&choice->traps, key) + 1));
	}
}

static bool is_wanted(const struct kernel_catalog *catalog, const struct event_site *site)
{
	const struct rules *rules = catalog->request.rules;
	for (size_t i = 0; i < rules->count && probe_of(site)->object && !site->why_untraceable;
	     i++)
		if (rule_selects_any_phase(&rules->items[i], event_site_type(site)))
			return true;
	return false;
}

static void warn_of_jumps(struct kernel_catalog *catalog, const struct event_site *first,
			  const struct event_site *end)
{
	struct probe_gaps gaps = { 0 };
	for (const struct event_site *site = first; site < end; site++) {
		const struct exit_points *exits = &probe_of(site)->exit_points;
		bool can_jump = false;
		for (size_t i = 0; i < exits->count; i++)
			can_jump |= exits->items[i].is_jump;
		if (!can_jump || site->why_untraceable)
			continue;
		scoped_free char *name =
			event_type_phase_name(event_site_type(site), PHASE_INSTANT);
		probe_gaps_add(&gaps, GAP_EXIT_AT_JUMP, name);
	}
	probe_gaps_flush(&gaps, &catalog->coverage_warnings);
}

void probe_methods_choose(struct kernel_catalog *catalog, size_t first_site)
{
	struct choice choice = { .catalog = catalog };
	struct event_site *first = catalog->sites.items + first_site;
	struct event_site *end = catalog->sites.items + catalog->sites.count;
	bool patches = catalog->request.methods.patches;
	for (struct event_site *site = first; site < end; site++) {
		if (!is_wanted(catalog, site))
			continue;
		if (patches)
			probe_try_patching(catalog, probe_of(site));
		if (!probe_of(site)->is_patched)
			leave_to_kernel(&choice, site);
	}
	// Functions can share an exit, and one instruction cannot have both a patch and a trap.
	for (size_t known = 0; patches && known < choice.kernel_count;) {
		known = choice.kernel_count;
		for (struct event_site *site = first; site < end; site++) {
			struct probe *probe = probe_of(site);
			if (!probe->is_patched || !probe_patches_any(catalog, probe, &choice.traps))
				continue;
			probe_give_up_patching(
				probe, "it shares code with a function that cannot be patched");
			leave_to_kernel(&choice, site);
		}
	}
	map_destroy(&choice.traps, NULL);
	warn_of_jumps(catalog, first, end);
}
