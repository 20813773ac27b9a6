#include "kernel/attach/uprobe_definitions.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/string_map.h"
#include "base/units.h"
#include "bpf/loader.h"
#include "kernel/attach/tracefs.h"

#define GROUP "weft_probes"
#define DEFINITIONS_FILE "uprobe_events"

/* Truncating the file would remove everybody's probes. */
static int open_for_writing(int tracefs_fd)
{
	return openat(tracefs_fd, DEFINITIONS_FILE, O_WRONLY | O_APPEND | O_CLOEXEC);
}

/* The lock keeps one recorder from removing a definition that another has yet to open. */
static int lock_definitions(int tracefs_fd)
{
	int fd = open_for_writing(tracefs_fd);
	while (fd >= 0 && flock(fd, LOCK_EX) < 0 && errno == EINTR)
		continue;
	return fd;
}

/*
 * Loads a program whose arguments are a descriptor for a definition's file `enable`, and the
 * definition's id. It returns 1 if the definition has no perf event. Comparing the id proves that
 * the pointers have led to the right structure.
 */
static int load_check(const struct running_kernel *kernel, const struct program_config *config)
{
	struct fetch files = { .origin = FROM_TASK }, call = { FROM_FRAME, .index = FRAME_STATE };
	struct fetch id = call, users = call;
	call.derefs[call.deref_count++] = (struct deref){ 0, 8, ACCESS_KERNEL };
	if (!kernel_add_reads(kernel, "task_struct", "files->fdt->fd", &files) ||
	    !kernel_add_reads(kernel, "file", "f_inode->i_private", &call) ||
	    !kernel_add_reads(kernel, "trace_event_file", "event_call", &call) ||
	    !kernel_add_reads(kernel, "trace_event_call", "event.type", &id) ||
	    !kernel_add_reads(kernel, "trace_event_call", "perf_refcount", &users))
		return -1;

	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, config);
	struct assembly *code = &gen.code;
	emit_current_task(&gen);
	emit_fetch(&gen, &files, gen.done);
	emit_argument(&gen, R1, 0);
	asm_op(code, BPF_MUL, R1, sizeof(void *));
	asm_op(code, BPF_ADD, R0, R1);
	frame_store(code, FRAME_STATE, R0);
	emit_fetch(&gen, &call, gen.done);
	frame_store(code, FRAME_STATE, R0);
	emit_fetch(&gen, &id, gen.done);
	emit_argument(&gen, R1, 1);
	asm_if(code, R0, BPF_JNE, R1, gen.done);
	emit_fetch(&gen, &users, gen.done);
	asm_if(code, R0, BPF_JNE, 0, gen.done);
	asm_return(code, 1);
	int fd = -1;
	error_destroy(program_load(&gen, PROGRAM_CALLED, 0, &fd));
	return fd;
}

static uint32_t read_id(int tracefs_fd, const char *name)
{
	scoped(format_destroy) struct tracepoint_format format;
	error_destroy(format_read(tracefs_fd, GROUP, name, &format));
	return format.id;
}

static bool is_unused(const struct uprobe_definitions *definitions, const char *name)
{
	scoped_free char *path = xasprintf("events/" GROUP "/%s/enable", name);
	scoped_fd int fd = openat(definitions->tracefs_fd, path, O_RDONLY | O_CLOEXEC);
	uint64_t arguments[] = { fd, read_id(definitions->tracefs_fd, name) };
	char state = 0;
	// The state is not 0 if somebody has enabled the definition through tracefs itself.
	return fd >= 0 && arguments[1] && read(fd, &state, 1) == 1 && state == '0' &&
	       program_call(definitions->check_fd, arguments, COUNT_OF(arguments)) == 1;
}

static void remove_unused(const struct uprobe_definitions *definitions)
{
	scoped_fd int fd = lock_definitions(definitions->tracefs_fd);
	scoped_text struct text lines = { 0 };
	if (fd < 0 || file_read(definitions->tracefs_fd, DEFINITIONS_FILE, 256 * MIB, &lines))
		return;
	// Each of a definition's probes has a line.
	struct string_map seen = { 0 };
	for (char *rest = (char *)text_string(&lines), *line; (line = strsep(&rest, "\n"));) {
		if (!*line || !text_has_prefix(line + 1, ":" GROUP "/"))
			continue;
		line = strchr(line, '/') + 1;
		char *name = strsep(&line, " ");
		struct string_map_entry *entry =
			string_map_enter(&seen, (struct string_key){ name, strlen(name), 0 });
		if (!entry->value && is_unused(definitions, name))
			dprintf(fd, "-:" GROUP "/%s\n", name);
		entry->value = name;
	}
	string_map_destroy(&seen, NULL);
}

/* Returns a descriptor for a mount of tracefs in which uprobes can be defined, or -1. */
static int find_writable_tracefs(const struct running_kernel *kernel)
{
	scoped_fd int in_mounted = open_for_writing(kernel->tracefs_fd);
	if (in_mounted >= 0)
		return fcntl(kernel->tracefs_fd, F_DUPFD_CLOEXEC, 0);
	scoped_fd int tracefs_fd = tracefs_mount(true);
	scoped_fd int in_private = tracefs_fd < 0 ? -1 : open_for_writing(tracefs_fd);
	return in_private < 0 ? -1 : take_fd(&tracefs_fd);
}

bool uprobe_definitions_open(struct uprobe_definitions *definitions,
			     const struct running_kernel *kernel,
			     const struct program_config *config)
{
	scoped_fd int tracefs_fd = find_writable_tracefs(kernel);
	int check_fd = tracefs_fd < 0 ? -1 : load_check(kernel, config);
	if (check_fd < 0)
		return false;
	*definitions = (struct uprobe_definitions){ take_fd(&tracefs_fd), check_fd };
	// An old definition would keep a new one from having another semaphore at the same place.
	remove_unused(definitions);
	return true;
}

void uprobe_definitions_close(struct uprobe_definitions *definitions)
{
	remove_unused(definitions);
	close(definitions->check_fd);
	close(definitions->tracefs_fd);
}

uint32_t uprobe_definitions_add(const struct uprobe_definitions *definitions,
				const struct attach_point *attach_points, size_t count,
				int *ret_lock_fd)
{
	int fd = *ret_lock_fd = lock_definitions(definitions->tracefs_fd);
	if (fd < 0)
		return 0;
	uint64_t number;
	random_fill(&number, sizeof(number));
	scoped_free char *name = xasprintf("u%016" PRIx64, number);
	for (const struct attach_point *point = attach_points; point < attach_points + count;
	     point++)
		if (dprintf(fd, "%c:" GROUP "/%s /proc/self/fd/%d:0x%" PRIx64 "(0x%" PRIx64 ")\n",
			    point->is_return ? 'r' : 'p', name, point->object->fd, point->location,
			    point->semaphore) < 0)
			return 0;
	return read_id(definitions->tracefs_fd, name);
}
