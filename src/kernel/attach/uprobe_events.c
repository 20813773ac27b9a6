#include "kernel/attach/uprobe_events.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/random.h"
#include "event/perf_event.h"

/* A key in the table of cookies has the definition's id above the probe's file offset. */
enum { KEY_ID_SHIFT = 48 };
/* The frame slots that the walk through a task's perf events uses. */
enum { WALK_HEAD = FRAME_SPILL, WALK_ENTRY = FRAME_SPILL + 8, WALK_STEPS_LEFT = FRAME_SPILL + 16 };
/* The walk begins with a task's oldest events, and a new task gets ours before any for one CPU. */
enum { WALK_STEPS_MAX = 256 };

/* The kernel keeps the probe that is being hit in the task, for the sake of its own fetches. */
static bool find_probe_offset(const struct running_kernel *kernel, struct fetch *ret)
{
	*ret = (struct fetch){ .origin = FROM_TASK };
	return kernel_add_derefs(kernel, kernel->task_type, "utask->vaddr", ret, NULL) &&
	       kernel_add_reads(kernel, "uprobe_dispatch_data", "tu->offset", ret);
}

static bool find_event_list(struct uprobe_events *events, const struct running_kernel *kernel)
{
	struct fetch *head = &events->list_head;
	*head = (struct fetch){ .origin = FROM_TASK };
	if (!kernel_add_reads(kernel, "task_struct", "perf_event_ctxp", head))
		return false;
	// Before Linux 6.2 the member is an array, whose second context has the software events.
	if (!head->deref_count)
		head->derefs[head->deref_count++] =
			(struct deref){ head->addend + 8, 8, ACCESS_KERNEL };
	int32_t entry = kernel_types_offset(&kernel->types, "perf_event.event_entry");
	events->previous_entry = events->entry_tag =
		(struct fetch){ FROM_FRAME, .index = WALK_ENTRY };
	if (entry < 0 || !kernel_add_reads(kernel, "perf_event_context", "event_list", head) ||
	    !kernel_add_reads(kernel, "list_head", "prev", &events->previous_entry) ||
	    !kernel_add_reads(kernel, "perf_event", "attr.config1", &events->entry_tag))
		return false;
	events->entry_tag.derefs[0].offset -= entry;
	return true;
}

/*
 * The kernel never exchanges inherited events whose samples have their counts. Kernels that lack
 * this rule refuse such events.
 */
static void forbid_exchange(struct perf_event_attr *attributes)
{
	attributes->sample_type = PERF_SAMPLE_READ | PERF_SAMPLE_TID;
}

static bool can_forbid_exchange(void)
{
	struct perf_event_attr attributes = { .type = PERF_TYPE_SOFTWARE,
					      .size = sizeof(attributes),
					      .config = PERF_COUNT_SW_DUMMY,
					      .disabled = 1,
					      .inherit = 1 };
	forbid_exchange(&attributes);
	scoped_fd int fd = perf_open(&attributes, 0, -1);
	return fd >= 0;
}

void uprobe_events_open(struct uprobe_events *events, const struct running_kernel *kernel,
			const struct program_config *config, size_t probe_count)
{
	scoped_fd int cookies_fd = bpf_map_create(BPF_MAP_TYPE_HASH, "weft_cookies",
						  sizeof(uint64_t), sizeof(uint64_t), probe_count,
						  NULL);
	events->is_open = cookies_fd >= 0 && find_probe_offset(kernel, &events->probe_offset) &&
			  find_event_list(events, kernel) &&
			  uprobe_definitions_open(&events->definitions, kernel, config);
	if (!events->is_open)
		return;
	events->cookies_fd = take_fd(&cookies_fd);
	events->need_anchors = !can_forbid_exchange();
	random_fill(&events->tag, sizeof(events->tag));
}

void uprobe_events_destroy(struct uprobe_events *events)
{
	if (!events->is_open)
		return;
	for (size_t i = 0; i < events->fds.count; i++)
		close((int)events->fds.items[i]);
	uprobe_definitions_close(&events->definitions);
	close(events->cookies_fd);
	free(events->fds.items);
	free(events->ids.items);
}

/* An event places its uprobes even while it is disabled, and then costs context switches less. */
static struct perf_event_attr attributes_of(uint32_t id)
{
	return (struct perf_event_attr){ .type = PERF_TYPE_TRACEPOINT,
					 .size = sizeof(struct perf_event_attr),
					 .config = id,
					 .disabled = 1 };
}

int uprobe_events_link(struct uprobe_events *events, int program_fd,
		       const struct attach_point *attach_points, size_t count, uint32_t pid)
{
	scoped_fd int lock_fd = -1;
	uint32_t id = uprobe_definitions_add(&events->definitions, attach_points, count, &lock_fd);
	struct perf_event_attr attributes = attributes_of(id);
	scoped_fd int event_fd = id ? perf_open(&attributes, (pid_t)pid, -1) : -1;
	if (event_fd < 0)
		return -1;
	uint64_t first_key = (uint64_t)id << KEY_ID_SHIFT;
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = first_key);
	scoped_fd int fd = bpf_link_create(program_fd, event_fd, BPF_PERF_EVENT, &options);
	if (fd < 0)
		return -1;
	for (size_t i = 0; i < count; i++) {
		uint64_t key = first_key + attach_points[i].location;
		if (bpf_map_update_elem(events->cookies_fd, &key, &attach_points[i].cookie,
					BPF_ANY) < 0)
			return -1;
	}
	*array_push(events->ids.items, events->ids.count) = id;
	return take_fd(&fd);
}

static int open_on_thread(struct perf_event_attr *attributes, uint32_t tid, struct number_list *fds)
{
	int fd = perf_open(attributes, (pid_t)tid, -1);
	if (fd < 0)
		return errno;
	*array_push(fds->items, fds->count) = fd;
	return 0;
}

int uprobe_events_give(struct uprobe_events *events, uint32_t tid)
{
	int code = 0;
	for (size_t i = 0; i < events->ids.count && !code; i++) {
		struct perf_event_attr attributes = attributes_of(events->ids.items[i]);
		attributes.inherit = 1;
		// A child that starts meanwhile gets only the first events, so the last has the
		// tag.
		attributes.config1 = i + 1 == events->ids.count ? events->tag : 0;
		if (!events->need_anchors)
			forbid_exchange(&attributes);
		code = open_on_thread(&attributes, tid, &events->fds);
	}
	return code;
}

int uprobe_events_anchor(const struct uprobe_events *events, uint32_t tid, struct number_list *fds)
{
	int code = 0;
	for (size_t i = 0; i < events->ids.count && !code; i++) {
		struct perf_event_attr attributes = attributes_of(events->ids.items[i]);
		code = open_on_thread(&attributes, tid, fds);
	}
	return code;
}

void uprobe_events_emit_cookie(const struct uprobe_events *events, struct generator *gen)
{
	struct assembly *code = &gen->code;
	asm_move(code, R1, BASE);
	asm_call(code, BPF_FUNC_get_attach_cookie);
	frame_store(code, FRAME_SPILL, R0);
	emit_fetch(gen, &events->probe_offset, gen->done);
	frame_load(code, R1, FRAME_SPILL);
	asm_op(code, BPF_ADD, R0, R1);
	frame_store(code, FRAME_SPILL, R0);
	asm_map(code, R1, events->cookies_fd);
	asm_address(code, R2, FRAME, FRAME_SPILL);
	asm_call(code, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JEQ, 0, gen->done);
	asm_load(code, 8, R0, R0, 0);
}

void uprobe_events_emit_test(const struct uprobe_events *events, struct generator *gen,
			     label has_events)
{
	struct assembly *code = &gen->code;
	label next = asm_label(code), lacks = asm_label(code);
	emit_fetch(gen, &events->list_head, lacks);
	frame_store(code, WALK_HEAD, R0);
	frame_store(code, WALK_ENTRY, R0);
	asm_move(code, R1, WALK_STEPS_MAX);
	frame_store(code, WALK_STEPS_LEFT, R1);

	// If the task has no perf events at all, the first read is near the address 0, and fails.
	asm_place(code, next);
	emit_fetch(gen, &events->previous_entry, lacks);
	frame_load(code, R1, WALK_HEAD);
	asm_if(code, R0, BPF_JEQ, R1, lacks);
	frame_store(code, WALK_ENTRY, R0);
	emit_fetch(gen, &events->entry_tag, 0);
	asm_if(code, R0, BPF_JEQ, events->tag, has_events);
	frame_load(code, R1, WALK_STEPS_LEFT);
	asm_op(code, BPF_SUB, R1, 1);
	frame_store(code, WALK_STEPS_LEFT, R1);
	asm_if(code, R1, BPF_JNE, 0, next);
	asm_place(code, lacks);
}
