#include "runtime/shm/buffer.h"

#include <sys/param.h>

#include "runtime/shm/raw_syscalls.h"
#include "runtime/shm/rundir_files.h"

enum {
	LOCKED_RINGS = 64,
	REGISTRY_SECTION = sizeof(struct type_registry),
	NAMES_SECTION = LOG_LENGTH * sizeof(struct name_entry),
	MAPPINGS_SECTION = LOG_LENGTH * sizeof(struct mapping_entry),
};

_Static_assert(REGISTRY_SECTION % SECTION_ALIGN == 0 && NAMES_SECTION % SECTION_ALIGN == 0 &&
		       MAPPINGS_SECTION % SECTION_ALIGN == 0,
	       "sections must stay aligned");

uint64_t geometry_total_size(const struct buffer_geometry *geometry)
{
	uint64_t total = 0;
	for (uint32_t cpu = 0; cpu < MIN(geometry->cpu_count, CPU_LIMIT); cpu++)
		if (geometry->cpus[cpu] == CPU_TRACED)
			total += geometry->ring_size;
		else if (geometry->cpus[cpu] == CPU_SMALL_RING)
			total += geometry->ring_size >> geometry->small_ring_shift % 64;
	return total;
}

/*
 * Returns the size of a locked ring. Together the locked rings take about as much memory as the
 * per-CPU rings, and each accepts equally large events.
 */
static uint64_t locked_ring_size(const struct buffer_geometry *geometry, uint64_t per_cpu)
{
	uint64_t total = geometry_total_size(geometry);
	uint64_t size = MIN(per_cpu, RING_SIZE_FOR_ANY_EVENT);
	while (size < RING_SIZE_MAX && 2 * size * LOCKED_RINGS <= total)
		size *= 2;
	return size;
}

static size_t rings_offset(const struct buffer *buffer)
{
	return buffer->header_size + REGISTRY_SECTION + NAMES_SECTION +
	       (buffer->has_mappings ? MAPPINGS_SECTION : 0) + buffer->table_size;
}

/* The rings follow each other. A CPU that has no ring leaves a hole of the smaller size. */
static uint64_t size_of_ring(const struct buffer *buffer, const uint8_t *cpus, uint32_t ring)
{
	return buffer->mode == BUFFER_LOCKED || cpus[ring] == CPU_TRACED ? buffer->ring_size :
									   buffer->small_ring_size;
}

static uint32_t packet_size_of(uint64_t ring_size)
{
	return MIN(ring_size / 4, PACKET_SIZE_MAX);
}

bool buffer_measure(struct buffer *buffer, const struct buffer_geometry *geometry,
		    enum buffer_mode mode)
{
	uint64_t size = geometry->ring_size;
	uint32_t cpus = geometry->cpu_count;
	uint64_t small_size = size >> geometry->small_ring_shift % 64;
	if (small_size < RING_SIZE_MIN || size > RING_SIZE_MAX || !powerof2(size) || !cpus ||
	    cpus > CPU_LIMIT)
		return false;

	buffer->mode = mode;
	buffer->has_stacks = geometry->has_stacks;
	buffer->has_mappings = geometry->has_mappings;
	buffer->ring_size = mode == BUFFER_RSEQ ? size : locked_ring_size(geometry, size);
	buffer->ring_count = mode == BUFFER_RSEQ ? cpus : LOCKED_RINGS;
	buffer->table = (struct count_table){ 0 };
	buffer->table_size =
		geometry->table.cell_words ?
			align_up(table_measure(&buffer->table, geometry->table), SECTION_ALIGN) :
			0;
	if (buffer->table_size) {
		buffer->ring_size =
			align_up(8 * (table_bins_offset(&buffer->table) + buffer->table.bin_count),
				 SECTION_ALIGN);
		buffer->ring_count = cpus;
	} else if (geometry->table.cell_words) {
		return false;
	}
	buffer->small_ring_size = mode == BUFFER_RSEQ && !buffer->table_size ? small_size :
									       buffer->ring_size;
	buffer->packet_size = packet_size_of(buffer->ring_size);
	buffer->header_size =
		align_up(sizeof(struct buffer_header) + buffer->ring_count * sizeof(struct ring),
			 SECTION_ALIGN);
	buffer->size = rings_offset(buffer);
	for (uint32_t ring = 0; ring < buffer->ring_count; ring++)
		buffer->size += size_of_ring(buffer, geometry->cpus, ring);
	return true;
}

int buffer_allocate(const struct buffer *buffer, const struct buffer_geometry *geometry, int fd)
{
	// Adjacent rings are allocated in one call, since tmpfs undoes a call that fails, but not
	// the earlier ones.
	size_t start = 0;
	size_t end = rings_offset(buffer);
	for (uint32_t ring = 0; ring <= buffer->ring_count; ring++) {
		bool is_last = ring == buffer->ring_count;
		uint64_t size = is_last ? 0 : size_of_ring(buffer, geometry->cpus, ring);
		if (is_last || !buffer_has_ring(buffer, geometry->cpus, ring)) {
			int result = end > start ? rundir_allocate(fd, start, end - start) : 0;
			if (result < 0)
				return result;
			start = end + size;
		}
		end += size;
	}
	return rundir_resize(fd, buffer->size);
}

int buffer_map(struct buffer *buffer, int fd)
{
	char *base = sys_map(fd, buffer->size, PROT_READ | PROT_WRITE);
	if (!base)
		return -errno;
	// Dumping core would read the holes, and so fill the run directory.
	sys_advise(base, buffer->size, MADV_DONTDUMP);
	buffer->header = (struct buffer_header *)base;
	buffer->registry = (struct type_registry *)(base + buffer->header_size);
	buffer->logs[LOG_NAMES] = base + buffer->header_size + REGISTRY_SECTION;
	buffer->logs[LOG_MAPPINGS] =
		buffer->has_mappings ? buffer->logs[LOG_NAMES] + NAMES_SECTION : NULL;
	buffer->data = base + rings_offset(buffer);
	buffer->table.head = (struct table_header *)(buffer->data - buffer->table_size);
	return 0;
}

void buffer_locate_rings(const struct buffer *buffer, const uint8_t *cpus,
			 struct ring_view *ring_views)
{
	uint64_t at = 0, room = buffer->size - rings_offset(buffer);
	for (uint32_t ring = 0; ring < buffer->ring_count; ring++) {
		uint64_t size = size_of_ring(buffer, cpus, ring);
		// A geometry that was damaged since it was measured must not lead outside the file.
		if (size > room - at) {
			at = 0;
			size = buffer->small_ring_size;
		}
		ring_views[ring] =
			(struct ring_view){ buffer->data + at, size - 1, packet_size_of(size) };
		at += size;
	}
}

void buffer_write_header(const struct buffer *buffer, uint32_t clock)
{
	store_relaxed(&buffer->header->ring_count, buffer->ring_count);
	store_relaxed(&buffer->header->ring_size, buffer->ring_size);
	store_relaxed(&buffer->header->clock, clock);
	store_relaxed(&buffer->header->version, LAYOUT_VERSION);
}
