/*
 * A buffer: the file through which one user's applications write to one session.
 *
 *	header, ring controls | catalog | names | mappings, to name code | keys, to count | rings
 *
 * When the session ends, the recorder sets every closed word, waits for writers that may have
 * missed it, and frees all but the first section. So an application touches the rings only inside
 * ring.h's protocol, and the sections between only while it is counted in busy.
 */
#pragma once

#include "runtime/shm/count_table.h"
#include "runtime/shm/ring.h"
#include "runtime/shm/type_registry.h"

enum cpu_role {
	CPU_NO_RING, /* absent or offline at the start: its events are counted as lost */
	CPU_TRACED,
	CPU_EXCLUDED,	/* out of scope */
	CPU_SMALL_RING, /* traced, though no traced process is expected there */
};

static inline bool cpu_has_ring(enum cpu_role role)
{
	return role == CPU_TRACED || role == CPU_SMALL_RING;
}

/* What a recorder posts, so that applications can create their own buffers. */
struct geometry {
	uint64_t ring_size;
	uint32_t cpu_count;
	uint16_t has_stacks;
	uint8_t has_mappings;
	uint8_t small_ring_shift; /* a small ring's size is ring_size shifted right by this, or 0 */
	struct table_shape table;
	uint8_t cpus[CPU_LIMIT];
};

/* Returns the memory that the per-CPU rings take together. */
uint64_t geometry_total_size(const struct geometry *geometry);

enum buffer_mode {
	BUFFER_RSEQ,   /* a ring for each CPU */
	BUFFER_LOCKED, /* for processes without rseq: rings that any thread may try to lock */
	BUFFER_MODES,
};

enum buffer_counter {
	COUNTER_NO_RING,
	COUNTER_REGISTRY_FULL,
	COUNTER_TOO_LARGE,
	COUNTER_BUSY,
	COUNTER_TRUNCATED, /* events that were recorded, but not whole */
	COUNTER_UNBINNED,  /* counted, but in no histogram */
	BUFFER_COUNTERS,
};

/* Each is a ring of entries, of which the oldest are overwritten. */
enum buffer_log { LOG_NAMES, LOG_MAPPINGS, BUFFER_LOGS };

enum { RENAME_SLOTS = 64 };

struct buffer_header {
	/* The geometry, so that the file can be read without its posting. */
	_Atomic uint32_t version;
	_Atomic uint32_t ring_count;
	_Atomic uint64_t ring_size;
	_Atomic uint32_t clock;

	_Atomic uint32_t closed;
	_Atomic uint64_t busy;
	_Atomic uint64_t logged[BUFFER_LOGS];
	_Alignas(128) _Atomic uint32_t
		wants_wake; /* at the next event, of a session that notifies */
	_Alignas(128) _Atomic uint64_t counters[BUFFER_COUNTERS];
	_Atomic uint64_t saved_counters[BUFFER_COUNTERS]; /* as far as the trace has them */
	_Atomic uint64_t saved_at;
	/* How many entries of the log of names the recorder has read. */
	_Alignas(64) _Atomic uint64_t names_read;
	/* When the recorder last found a new name for a thread, by its id modulo RENAME_SLOTS. */
	_Alignas(64) _Atomic uint64_t renamed_at[RENAME_SLOTS];
	_Alignas(1024) struct ring rings[];
};

_Static_assert(sizeof(struct buffer_header) == 1024, "the layout is fixed");

enum { NAME_SIZE = 16, LOG_LENGTH = 4096, BUILD_ID_MAX = 20 };

/* An entry begins with its index in the log plus 1, which is stored once it is complete. */
typedef _Atomic uint64_t log_serial;

/* A thread logs its names at its first event, so that no event has to carry them. */
struct name_entry {
	_Alignas(64) log_serial serial;
	uint64_t writer;
	uint64_t time; /* CLOCK_MONOTONIC */
	char thread[NAME_SIZE];
	char process[NAME_SIZE];
	uint64_t program; /* an address on the first stack, which an exec moves; or 0 */
};

/* A process logs its code's mappings before its first stack, since it may be gone when that is
 * unwound. */
struct mapping_entry {
	_Alignas(64) log_serial serial;
	uint64_t writer;
	uint64_t time;
	uint64_t began; /* the time of this program's first entry */
	uint64_t start, end, offset, inode;
	uint32_t build_id_size;
	uint8_t build_id[BUILD_ID_MAX];
	char path[424];
};

static inline size_t log_entry_size(enum buffer_log log)
{
	return log == LOG_NAMES ? sizeof(struct name_entry) : sizeof(struct mapping_entry);
}

/* A mapped buffer. Each side computes its own, and trusts nothing in the file for it. */
struct buffer {
	struct buffer_header *header;
	char *data;		  /* of the rings */
	uint64_t ring_size;	  /* of the largest rings, as packet_size is */
	uint64_t small_ring_size; /* equal to ring_size if all rings are alike */
	uint32_t packet_size;
	uint32_t ring_count;
	enum buffer_mode mode;
	struct type_registry *registry;
	char *logs[BUFFER_LOGS]; /* the mappings' may be NULL */
	bool has_stacks;
	bool has_mappings;
	struct count_table table;
	size_t table_size;
	size_t header_size;
	size_t size;
};

/* Fills in the sizes. False if the geometry is not valid. */
bool buffer_measure(struct buffer *buffer, const struct geometry *geometry, enum buffer_mode mode);
/* These give 0 or a negative errno. */
int buffer_allocate(const struct buffer *buffer, const struct geometry *geometry, int fd);
int buffer_map(struct buffer *buffer, int fd);
void buffer_write_header(const struct buffer *buffer, uint32_t clock);

/* Where one ring of a mapped buffer is, and how it is cut into packets. */
struct ring_place {
	char *data;
	uint32_t mask; /* its size less 1 */
	uint32_t packet_size;
};

/* Fills in a place for each ring. cpus are those of the geometry that measured the buffer. */
void buffer_place_rings(const struct buffer *buffer, const uint8_t *cpus,
			struct ring_place *ring_views);

static inline uint64_t ring_place_size(const struct ring_place *view)
{
	return (uint64_t)view->mask + 1;
}

static inline char *ring_place_at(const struct ring_place *view, uint64_t position)
{
	return view->data + (position & view->mask);
}

static inline log_serial *buffer_log_entry(const struct buffer *buffer, enum buffer_log log,
					   uint64_t index)
{
	return (log_serial *)(buffer->logs[log] + index % LOG_LENGTH * log_entry_size(log));
}

/* Whether it has memory. cpus are a geometry's. */
static inline bool buffer_has_ring(const struct buffer *buffer, const uint8_t *cpus, uint32_t ring)
{
	return (buffer->mode == BUFFER_LOCKED && !buffer->table_size) || cpu_has_ring(cpus[ring]);
}

static inline uint64_t *buffer_cells(const struct buffer *buffer, uint32_t cpu)
{
	return (uint64_t *)(buffer->data + cpu * buffer->ring_size);
}
