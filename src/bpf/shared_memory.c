#include "bpf/shared_memory.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/memory.h"
#include "base/units.h"

/* The verifier allows no variable offset as large as twice this size. */
#define KERNEL_RING_MAX (256 * MIB)
#define KERNEL_RING_MIN (64 * KIB)
#define RINGBUF_SIZE_MAX (32 * MIB)

_Static_assert(KERNEL_RING_MAX / PACKET_SIZE_MAX <= COUNT_OF(((struct cpu_area *)0)->packets),
	       "each packet needs a count");

static void *create_array(const char *name, size_t size, uint32_t count, int *fd)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	*fd = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(uint32_t), size, count, &options);
	void *memory = *fd < 0 ?
			       MAP_FAILED :
			       mmap(NULL, size * count, PROT_READ | PROT_WRITE, MAP_SHARED, *fd, 0);
	return memory == MAP_FAILED ? NULL : memory;
}

struct error *kernel_memory_init(struct kernel_memory *memory,
				 const struct buffer_geometry *geometry, size_t stacks_size)
{
	*memory = (struct kernel_memory){ .globals_fd = -1, .areas_fd = -1, .ringbuf_fd = -1 };
	memory->ring_size = MIN(MAX(geometry->ring_size, KERNEL_RING_MIN), KERNEL_RING_MAX);
	memory->packet_size = MIN(memory->ring_size / 4, PACKET_SIZE_MAX);
	memory->record_max = KERNEL_RECORD_MAX + stacks_size;
	memory->scratch_size = align_up(SCRATCH_SIZE + stacks_size, 64);
	memory->scratch_at = sizeof(struct cpu_area) + memory->ring_size;
	memory->area_size =
		align_up(memory->scratch_at + SCRATCH_SLOTS * memory->scratch_size, 4096);
	for (uint32_t cpu = 0; cpu < geometry->cpu_count; cpu++)
		if (geometry->cpus[cpu] == CPU_TRACED)
			*array_push(memory->ring_cpus, memory->ring_count) = cpu;

	for (memory->ringbuf_size = MIB;
	     memory->ringbuf_size < MIN(memory->ring_count * MIB, RINGBUF_SIZE_MAX);)
		memory->ringbuf_size *= 2;
	memory->ringbuf_fd =
		bpf_map_create(BPF_MAP_TYPE_RINGBUF, "weft_side", 0, 0, memory->ringbuf_size, NULL);
	if (memory->ringbuf_fd >= 0)
		memory->globals = create_array("weft_globals", sizeof(struct globals), 1,
					       &memory->globals_fd);
	if (!memory->globals)
		return error_os(errno, "cannot create the eBPF maps for tracing");
	memory->areas = create_array("weft_rings", memory->area_size, memory->ring_count,
				     &memory->areas_fd);
	if (!memory->areas)
		return error_advise(
			error_os(errno, "cannot create kernel buffers of %s for each of %u CPUs",
				 size_format(memory->ring_size).text, memory->ring_count),
			"lower --buffer-size");
	return NULL;
}

void kernel_memory_destroy(struct kernel_memory *memory)
{
	if (memory->globals)
		munmap(memory->globals, sizeof(*memory->globals));
	if (memory->areas)
		munmap(memory->areas, memory->area_size * memory->ring_count);
	close_indirect(&memory->globals_fd);
	close_indirect(&memory->areas_fd);
	close_indirect(&memory->ringbuf_fd);
	free(memory->ring_cpus);
}

void kernel_memory_set_enabled(struct kernel_memory *memory, const struct buffer_geometry *geometry,
			       bool on)
{
	for (uint32_t cpu = 0, ring = 0; cpu < geometry->cpu_count; cpu++) {
		enum cpu_role role = on ? geometry->cpus[cpu] : CPU_EXCLUDED;
		memory->globals->cpus[cpu] = role == CPU_TRACED	 ? CPU_FIRST_RING + ring++ :
					     role == CPU_NO_RING ? CPU_WITHOUT_RING :
								   CPU_OFF;
	}
}

void kernel_memory_take_cpu(struct kernel_memory *memory, struct kernel_memory *old, uint32_t cpu)
{
	_Atomic uint16_t *on = &memory->globals->cpus[cpu], *off = &old->globals->cpus[cpu];
	for (uint32_t ring = 0; ring < memory->ring_count; ring++) {
		if (memory->ring_cpus[ring] != cpu)
			continue;
		store_relaxed(off, CPU_OFF);
		store_relaxed(on, CPU_FIRST_RING + ring);
	}
}

uint32_t kernel_memory_add_constant(struct kernel_memory *memory, const void *bytes, size_t size)
{
	char *constants = memory->globals->constants;
	size_t at = 0;
	while (at < memory->constants_used &&
	       (at + size > memory->constants_used || memcmp(constants + at, bytes, size) != 0))
		at += 8;
	if (at == memory->constants_used) {
		if (at + size > CONSTANTS_SIZE)
			return 0;
		memcpy(constants + at, bytes, size);
		memory->constants_used = align_up(at + size, 8);
	}
	return offsetof(struct globals, constants) + at;
}
