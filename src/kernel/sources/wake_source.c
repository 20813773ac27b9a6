#include "kernel/sources/wake_source.h"

#include <bpf/bpf.h>
#include <errno.h>

#include "base/memory.h"
#include "event/wake_source.h"
#include "kernel/attach/task_fetch.h"

/*
 * What one CPU is handling. Each word is 0, or has a thread's id above a byte with an enum
 * wake_source. A word is valid only while that thread is current, since a real-time kernel preempts
 * soft interrupts.
 */
struct interrupt_state {
	uint64_t hard;
	uint64_t soft;
	uint64_t thread; /* the last thread that completed a disk request outside any interrupt */
};

enum {
	HARD = offsetof(struct interrupt_state, hard),
	SOFT = offsetof(struct interrupt_state, soft),
	THREAD = offsetof(struct interrupt_state, thread),
	SOURCE_BITS = 8,
	KERNEL_THREAD_FLAG = 0x200000,
};

/* Puts the address of this CPU's state in R1, and the id of TASK, shifted as in a word, in R2. */
static void emit_state(struct generator *gen, int map_fd, label missing)
{
	struct assembly *code = &gen->code;
	frame_store(code, FRAME_TEMP, 0);
	asm_map(code, R1, map_fd);
	asm_address(code, R2, FRAME, FRAME_TEMP);
	asm_call(code, BPF_FUNC_map_lookup_elem);
	asm_if(code, R0, BPF_JEQ, 0, missing);
	asm_move(code, R1, R0);
	asm_load(code, 4, R2, TASK, gen->config->offsets->task_pid);
	asm_op(code, BPF_LSH, R2, SOURCE_BITS);
}

/*
 * Jumps to `handling`, with the wake source in R0, if `word` of the state is valid for the current
 * thread. R1 and R2 must be as emit_state() leaves them.
 */
static void emit_if_handling(struct assembly *code, int word, label handling)
{
	asm_load(code, 8, R0, R1, word);
	asm_op(code, BPF_XOR, R0, R2);
	asm_address(code, R3, R0, -1);
	asm_if(code, R3, BPF_JLT, WAKE_SOURCE_COUNT, handling);
}

/* Stores the current thread and `source` in `word` of the state, and exits. */
static void emit_set(struct generator *gen, int word, enum wake_source source)
{
	asm_op(&gen->code, BPF_OR, R2, source);
	asm_store(&gen->code, 8, R1, word, R2);
	asm_goto(&gen->code, gen->done);
}

static void emit_hard_entry(struct generator *gen)
{
	emit_set(gen, HARD, WAKE_INTERRUPT);
}

static void emit_hard_exit(struct generator *gen)
{
	asm_store(&gen->code, 8, R1, HARD, 0);
}

/* A timer expires in the hard interrupt of any clock device, or in a soft interrupt for timers. */
static void emit_timer_entry(struct generator *gen)
{
	struct assembly *code = &gen->code;
	label is_hard = asm_label(code), in_soft = asm_label(code);
	emit_if_handling(code, HARD, is_hard);
	emit_if_handling(code, SOFT, in_soft);
	asm_goto(code, is_hard);
	asm_place(code, in_soft);
	asm_if(code, R0, BPF_JEQ, WAKE_TIMER, gen->done);
	asm_place(code, is_hard);
	emit_set(gen, HARD, WAKE_TIMER);
}

static void emit_soft_entry(struct generator *gen)
{
	enum { TIMER = 1, NET_TX = 2, NET_RX = 3, BLOCK = 4, HRTIMER = 8 };
	struct assembly *code = &gen->code;
	label timer = asm_label(code), network = asm_label(code), disk = asm_label(code);
	emit_argument(gen, R0, 0);
	asm_if(code, R0, BPF_JEQ, TIMER, timer);
	asm_if(code, R0, BPF_JEQ, HRTIMER, timer);
	asm_if(code, R0, BPF_JEQ, NET_TX, network);
	asm_if(code, R0, BPF_JEQ, NET_RX, network);
	asm_if(code, R0, BPF_JEQ, BLOCK, disk);
	emit_set(gen, SOFT, WAKE_INTERRUPT);
	asm_place(code, timer);
	emit_set(gen, SOFT, WAKE_TIMER);
	asm_place(code, network);
	emit_set(gen, SOFT, WAKE_NETWORK);
	asm_place(code, disk);
	emit_set(gen, SOFT, WAKE_DISK);
}

static void emit_soft_exit(struct generator *gen)
{
	asm_store(&gen->code, 8, R1, SOFT, 0);
}

/* An interrupt that completes a block request is a disk's, whatever its driver is called. */
static void emit_disk_completion(struct generator *gen)
{
	struct assembly *code = &gen->code;
	label hard = asm_label(code), soft = asm_label(code);
	emit_if_handling(code, HARD, hard);
	emit_if_handling(code, SOFT, soft);
	emit_set(gen, THREAD, WAKE_DISK);
	asm_place(code, hard);
	emit_set(gen, HARD, WAKE_DISK);
	asm_place(code, soft);
	emit_set(gen, SOFT, WAKE_DISK);
}

/*
 * The programs that track interrupts. Each starts with the registers that emit_state() leaves. The
 * exits are attached first, so that no entry is seen without its exit. Only x86 has the tracepoints
 * of vectors; elsewhere those interrupts have ordinary handlers.
 */
static const struct {
	const char *tracepoint;
	void (*emit)(struct generator *gen);
} trackers[] = {
	{ "irq_handler_exit", emit_hard_exit },
	{ "hrtimer_expire_exit", emit_hard_exit },
	{ "call_function_exit", emit_hard_exit },
	{ "call_function_single_exit", emit_hard_exit },
	{ "irq_work_exit", emit_hard_exit },
	{ "softirq_exit", emit_soft_exit },
	{ "softirq_entry", emit_soft_entry },
	{ "irq_handler_entry", emit_hard_entry },
	{ "hrtimer_expire_entry", emit_timer_entry },
	{ "call_function_entry", emit_hard_entry },
	{ "call_function_single_entry", emit_hard_entry },
	{ "irq_work_entry", emit_hard_entry },
	{ "block_rq_complete", emit_disk_completion },
};

/* Jumps if the task is a kernel thread whose name begins with these four characters. */
static void emit_if_kernel_thread(struct generator *gen, struct reg task, const char *prefix,
				  label matches)
{
	struct assembly *code = &gen->code;
	const struct kernel_offsets *offsets = gen->config->offsets;
	label differs = asm_label(code);
	uint32_t characters;
	memcpy(&characters, prefix, sizeof(characters));
	asm_load(code, 4, R3, task, offsets->task_comm);
	asm_if(code, R3, BPF_JNE, characters, differs);
	asm_load(code, 4, R3, task, offsets->task_flags);
	asm_if(code, R3, BPF_JSET, KERNEL_THREAD_FLAG, matches);
	asm_place(code, differs);
}

/* Puts the enum wake_source of a wake-up in R0. `finish_args[0]` is the map of the states. */
static void finish_wake_source(struct generator *gen, const struct fetch *fetch,
			       label failed UNUSED)
{
	struct assembly *code = &gen->code;
	label threaded = asm_label(code), interrupt = asm_label(code);
	label unknown = asm_label(code), after = asm_label(code);
	emit_state(gen, fetch->finish_args[0], unknown);
	emit_if_handling(code, HARD, after);
	emit_if_handling(code, SOFT, after);
	// The idle task wakes nobody of its own accord.
	asm_if(code, R2, BPF_JEQ, 0, interrupt);
	emit_if_kernel_thread(gen, TASK, "irq/", threaded);
	// An interrupt wakes the threads that finish its work after its last tracepoint.
	emit_argument(gen, R4, 0);
	emit_if_kernel_thread(gen, R4, "irq/", unknown);
	emit_if_kernel_thread(gen, R4, "ksoftirqd/", unknown);
	emit_if_kernel_thread(gen, R4, "ktimers/", unknown);
	asm_move(code, R0, WAKE_TASK);
	asm_goto(code, after);

	asm_place(code, threaded);
	emit_if_handling(code, THREAD, after);
	asm_place(code, interrupt);
	asm_move(code, R0, WAKE_INTERRUPT);
	asm_goto(code, after);
	asm_place(code, unknown);
	asm_move(code, R0, WAKE_UNKNOWN);
	asm_place(code, after);
}

void wake_source_add_field(struct kernel_event *event)
{
	static const char *const names[WAKE_SOURCE_COUNT] = {
		[WAKE_UNKNOWN] = "unknown", [WAKE_TASK] = "task",
		[WAKE_TIMER] = "timer",	    [WAKE_DISK] = "disk",
		[WAKE_NETWORK] = "network", [WAKE_INTERRUPT] = "interrupt",
	};
	struct enum_label labels[WAKE_SOURCE_COUNT];
	for (int source = 0; source < WAKE_SOURCE_COUNT; source++)
		labels[source] = (struct enum_label){ (char *)names[source], source, source };
	kernel_event_add(event,
			 &(struct field){ .name = (char *)WAKE_SOURCE_FIELD,
					  .type = { SHAPE_NUMBER, STYLE_ENUM, 1, false },
					  .labels = labels,
					  .label_count = WAKE_SOURCE_COUNT },
			 &(struct field_fetch){ .fetch.finish = finish_wake_source });
}

struct error *wake_source_attach(struct hooks *hooks, struct kernel_event *event)
{
	size_t count = event->type.field_count;
	struct fetch *fetch = count ? &event->field_fetches[count - 1].fetch : NULL;
	if (!fetch || fetch->finish != finish_wake_source)
		return NULL;
	int map_fd = bpf_map_create(BPF_MAP_TYPE_PERCPU_ARRAY, "weft_interrupts", sizeof(uint32_t),
				    sizeof(struct interrupt_state), 1, NULL);
	if (map_fd < 0)
		return error_os(errno, "cannot create the eBPF map that tracks interrupts");
	hooks_own_fd(hooks, map_fd);
	fetch->finish_args[0] = map_fd;

	struct error *err = NULL;
	for (size_t i = 0; i < COUNT_OF(trackers) && !err; i++) {
		if (!raw_tracepoint_find(hooks->kernel, trackers[i].tracepoint))
			continue;
		scoped(generator_destroy) struct generator gen;
		generator_init(&gen, &hooks->config);
		emit_current_task(&gen);
		emit_state(&gen, map_fd, gen.done);
		trackers[i].emit(&gen);
		err = hooks_add_raw_tracepoint(hooks, &gen, trackers[i].tracepoint,
					       (struct hook){ .title = "the sources of wake-ups",
							      .records_nothing = true });
	}
	return err;
}
