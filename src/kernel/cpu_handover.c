#include "kernel/cpu_handover.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "event/perf_event.h"
#include "kernel/attach/registers.h"

/* The wait is counted in polls, since few timers fire while a virtual machine is held up. */
enum { TIMER_PERIOD_NS = 500000, POLL_PERIOD_US = 500, POLLS_MAX = 1000 };

/* Puts in R1 the address of the current CPU's entry in `array`. R0 holds the entry's offset. */
static void emit_entry_of_cpu(struct assembly *code, int globals_fd, uint32_t array)
{
	asm_map_value(code, R1, globals_fd, array);
	asm_op(code, BPF_ADD, R1, R0);
}

/*
 * Emits the timer's program. If the timer interrupted user space or the idle task, the program
 * switches this CPU off in `old` and on in the new memory.
 */
static void emit_switch(struct generator *gen, const struct kernel_memory *old)
{
	struct assembly *code = &gen->code;
	const struct kernel_memory *memory = gen->config->memory;
	label is_between_events = asm_label(code);
	asm_load(code, 8, R0, BASE, REGISTER_IP);
	asm_if(code, R0, BPF_JSGE, 0, is_between_events);
	emit_current_task(gen);
	asm_load(code, 4, R0, TASK, gen->config->offsets->task_pid);
	asm_if(code, R0, BPF_JNE, 0, gen->done);

	// Each timer's cookie is the value that switches its CPU on.
	asm_place(code, is_between_events);
	asm_move(code, R1, BASE);
	asm_call(code, BPF_FUNC_get_attach_cookie);
	asm_move(code, RECORD, R0);
	asm_call(code, BPF_FUNC_get_smp_processor_id);
	asm_op(code, BPF_AND, R0, CPU_LIMIT - 1);
	asm_op(code, BPF_LSH, R0, 1);
	emit_entry_of_cpu(code, old->globals_fd, offsetof(struct globals, cpus));
	asm_store(code, 2, R1, 0, CPU_OFF);
	emit_entry_of_cpu(code, memory->globals_fd, offsetof(struct globals, cpus));
	asm_store(code, 2, R1, 0, RECORD);
}

/* Returns the descriptor that keeps the timer running, or a negative errno. */
static int start_timer(int program_fd, uint32_t cpu, uint32_t ring)
{
	struct perf_event_attr timer = { .type = PERF_TYPE_SOFTWARE,
					 .size = sizeof(timer),
					 .config = PERF_COUNT_SW_CPU_CLOCK,
					 .sample_period = TIMER_PERIOD_NS };
	scoped_fd int timer_fd = perf_open(&timer, -1, (int)cpu);
	if (timer_fd < 0)
		return -errno;
	LIBBPF_OPTS(bpf_link_create_opts, options, .perf_event.bpf_cookie = CPU_FIRST_RING + ring);
	return bpf_link_create(program_fd, timer_fd, BPF_PERF_EVENT, &options);
}

static bool is_waiting(const struct kernel_memory *memory, uint32_t ring)
{
	return memory->globals->cpus[memory->ring_cpus[ring]] == CPU_OFF;
}

static bool has_waiting_cpus(const struct kernel_memory *memory)
{
	for (uint32_t ring = 0; ring < memory->ring_count; ring++)
		if (is_waiting(memory, ring))
			return true;
	return false;
}

bool cpu_handover_by_timers(struct tracer *tracer, struct tracer *old)
{
	struct kernel_memory *memory = &tracer->memory;
	if (!has_waiting_cpus(memory))
		return true;
	scoped(generator_destroy) struct generator gen;
	generator_init(&gen, &tracer->hooks.config);
	emit_switch(&gen, &old->memory);
	scoped_fd int program_fd = -1;
	error_destroy(program_load(&gen, PROGRAM_SAMPLE, 0, &program_fd));
	if (program_fd < 0)
		return false;

	struct number_list timers = { 0 };
	for (uint32_t ring = 0; ring < memory->ring_count; ring++) {
		if (!is_waiting(memory, ring))
			continue;
		int fd = start_timer(program_fd, memory->ring_cpus[ring], ring);
		if (fd >= 0)
			*array_push(timers.items, timers.count) = fd;
		else if (fd == -ENODEV) // The CPU has gone offline, and so has no events.
			kernel_memory_take_cpu(memory, &old->memory, memory->ring_cpus[ring]);
	}
	for (int polls = 0; timers.count && has_waiting_cpus(memory) && polls < POLLS_MAX; polls++)
		usleep(POLL_PERIOD_US);
	for (size_t i = 0; i < timers.count; i++)
		close((int)timers.items[i]);
	free(timers.items);
	return !has_waiting_cpus(memory);
}
