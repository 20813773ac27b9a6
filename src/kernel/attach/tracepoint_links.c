#include "kernel/attach/tracepoint_links.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/parallel.h"
#include "bpf/loader.h"
#include "event/perf_event.h"
#include "kernel/attach/detach_process.h"

/* A link's cookie has the event's type id in its low bits, and the program's slot above them. */
enum { COOKIE_SLOT_SHIFT = 16 };
/* The kernel detaches from this many tracepoints within a second. */
enum { FEW_TRACEPOINTS = 8 };

static void emit_cookie(struct assembly *code)
{
	asm_move(code, R1, BASE);
	asm_call(code, BPF_FUNC_get_attach_cookie);
}

void tracepoint_emit_type(struct generator *gen)
{
	emit_cookie(&gen->code);
	asm_op(&gen->code, BPF_AND, R0, UINT16_MAX);
	frame_store(&gen->code, FRAME_TYPE, R0);
}

struct error *tracepoint_links_open(struct tracepoint_links *tracepoints,
				    const struct program_config *config, uint32_t slot_count)
{
	*tracepoints = (struct tracepoint_links){ .is_open = true, .dispatcher_fd = -1 };
	tracepoints->table_fd = bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "weft_programs",
					       sizeof(uint32_t), sizeof(int), slot_count, NULL);
	if (tracepoints->table_fd < 0)
		return error_os(errno, "cannot create the eBPF map of the tracepoints' programs");
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, config);
	struct assembly *code = &gen.code;
	emit_cookie(code);
	asm_move(code, R3, R0);
	asm_op(code, BPF_RSH, R3, COOKIE_SLOT_SHIFT);
	asm_move(code, R1, BASE);
	asm_map(code, R2, tracepoints->table_fd);
	asm_call(code, BPF_FUNC_tail_call);
	return program_load(&gen, PROGRAM_TRACEPOINT, 0, &tracepoints->dispatcher_fd);
}

struct error *tracepoint_links_set_program(struct tracepoint_links *tracepoints, uint32_t slot,
					   int program_fd)
{
	return bpf_map_update_elem(tracepoints->table_fd, &slot, &program_fd, BPF_ANY) < 0 ?
		       error_os(errno, "cannot add to the eBPF map of the tracepoints' programs") :
		       NULL;
}

int tracepoint_links_add(struct tracepoint_links *tracepoints, uint32_t id, uint32_t slot,
			 uint16_t type, uint32_t cpu)
{
	// The kernel attaches the program to the tracepoint itself, so it runs on every CPU
	// although this perf event stays disabled.
	struct perf_event_attr event = {
		.type = PERF_TYPE_TRACEPOINT, .size = sizeof(event), .config = id, .disabled = 1
	};
	scoped_fd int event_fd = perf_open(&event, -1, (int)cpu);
	if (event_fd < 0)
		return errno;
	LIBBPF_OPTS(bpf_link_create_opts, options,
		    .perf_event.bpf_cookie = type | (uint64_t)slot << COOKIE_SLOT_SHIFT);
	int fd = bpf_link_create(tracepoints->dispatcher_fd, event_fd, BPF_PERF_EVENT, &options);
	if (fd < 0)
		return errno;
	*array_push(tracepoints->links.items, tracepoints->links.count) = fd;
	*array_push(tracepoints->events.items, tracepoints->events.count) = take_fd(&event_fd);
	return 0;
}

uint64_t tracepoint_links_misses(const struct tracepoint_links *tracepoints)
{
	return tracepoints->is_open ? program_misses(tracepoints->dispatcher_fd) : 0;
}

size_t tracepoint_links_count_slow(const struct tracepoint_links *tracepoints, int tracefs_fd)
{
	size_t count = tracepoints->links.count;
	return count > FEW_TRACEPOINTS && detach_process_has_room(tracefs_fd) ? FEW_TRACEPOINTS :
										count;
}

static void detach_one(void *argument, size_t index)
{
	const struct tracepoint_links *tracepoints = argument;
	close((int)tracepoints->links.items[index]);
	close((int)tracepoints->events.items[index]);
}

void tracepoint_links_destroy(struct tracepoint_links *tracepoints, int tracefs_fd)
{
	if (!tracepoints->is_open)
		return;
	close_indirect(&tracepoints->table_fd);
	close_indirect(&tracepoints->dispatcher_fd);
	size_t count = tracepoints->links.count;
	if (count > FEW_TRACEPOINTS)
		detach_process_start(tracefs_fd, &tracepoints->links, &tracepoints->events);
	else
		parallel_for(count, count, detach_one, tracepoints);
	free(tracepoints->links.items);
	free(tracepoints->events.items);
}
