/*
 * A buffer is the shared file through which one user's applications write to one recorder. Its
 * sections are, in order:
 *
 *  - the header, with the control words of each ring;
 *  - the type registry;
 *  - the log of thread names;
 *  - the log of code mappings, if the recorder has to name code addresses;
 *  - the keys of the count table, if the recorder counts events;
 *  - the rings or, if the recorder counts, each CPU's cells.
 *
 * When the recorder ends, it sets every `closed` word, waits for writers that may have missed that,
 * and frees the memory of all but the first section. So an application touches the rings only
 * inside ring.h's protocol, and the registry, logs and keys only while it is counted in the
 * header's `busy`.
 */
#pragma once

#include "runtime/shm/count_table.h"
#include "runtime/shm/ring.h"
#include "runtime/shm/type_registry.h"

/* What a recorder does with the events of one CPU. */
enum cpu_role {
	/* The CPU was absent or offline at the start, so its events are counted as lost. */
	CPU_NO_RING,
	CPU_TRACED,   /* the CPU has a ring of the full size */
	CPU_EXCLUDED, /* the CPU is out of scope, so its events are ignored */
	/* The CPU is traced, with a smaller ring since no traced process is expected on it. */
	CPU_SMALL_RING,
};

static inline bool cpu_has_ring(enum cpu_role role)
{
	return role == CPU_TRACED || role == CPU_SMALL_RING;
}

/*
 * The sizes and optional sections of a buffer. A recorder publishes them, so that applications can
 * create their own buffers.
 */
struct buffer_geometry {
	uint64_t ring_size; /* the bytes in a full-sized ring; a power of two */
	uint32_t cpu_count;
	/* Whether each event's record has a call stack (struct record_stack). */
	uint16_t has_stacks;
	uint8_t has_mappings; /* whether the buffer has a log of code mappings */
	/*
	 * A small ring has `ring_size >> small_ring_shift` bytes. The shift is 0 if no ring is
	 * small.
	 */
	uint8_t small_ring_shift;
	struct table_shape table;
	uint8_t cpus[CPU_LIMIT]; /* an enum cpu_role for each CPU */
};

/* Returns the bytes of memory that the per-CPU rings take together. */
uint64_t geometry_total_size(const struct buffer_geometry *geometry);

/* How the writers of a buffer keep out of each other's way. Each mode has its own file. */
enum buffer_mode {
	BUFFER_RSEQ,   /* a ring for each CPU, written in restartable sequences */
	BUFFER_LOCKED, /* for processes without rseq: rings that any thread may try to lock */
	BUFFER_MODES,
};

/* The counters in a buffer's header, of events that were lost in whole or in part. */
enum buffer_counter {
	COUNTER_NO_RING,       /* events lost because their CPU has no ring */
	COUNTER_REGISTRY_FULL, /* events lost because their type could not be registered */
	COUNTER_TOO_LARGE,     /* events lost because they do not fit in a packet */
	COUNTER_BUSY,	       /* events lost because every attempt to write them failed */
	COUNTER_TRUNCATED,     /* events recorded or filtered with a truncated field */
	COUNTER_UNBINNED,      /* events counted, but left out of the histogram */
	BUFFER_COUNTERS,
};

/* A buffer's logs. Each is a circular array, in which a new entry overwrites the oldest. */
enum buffer_log { LOG_NAMES, LOG_MAPPINGS, BUFFER_LOGS };

enum { RENAME_SLOTS = 64, PATCH_COUNTERS = 8 };

struct buffer_header {
	/*
	 * The next four members repeat what the recorder has published, so that the file can be
	 * read without its recorder.
	 */
	_Atomic uint32_t version;
	_Atomic uint32_t ring_count;
	_Atomic uint64_t ring_size;
	_Atomic uint32_t clock;

	_Atomic uint32_t closed; /* set by the recorder when it ends */
	_Atomic uint64_t busy;	 /* how many threads are using the registry or the logs */
	_Atomic uint64_t logged[BUFFER_LOGS]; /* how many entries each log has ever had */
	/*
	 * A notifying recorder sets this to be woken at the next event. The writer that wakes the
	 * recorder clears it.
	 */
	_Alignas(128) _Atomic uint32_t wants_wake;
	_Alignas(128) _Atomic uint64_t counters[BUFFER_COUNTERS];
	/*
	 * The values of `counters` that the trace already has, so that a recovery does not count
	 * those losses again.
	 */
	_Atomic uint64_t saved_counters[BUFFER_COUNTERS];
	_Atomic uint64_t saved_at; /* when `saved_counters` was stored, by the trace's clock */
	/* How many entries of the log of thread names the recorder has read. */
	_Alignas(64) _Atomic uint64_t names_read;
	/*
	 * The time at which the recorder last found a new name for a thread, indexed by the
	 * thread's id modulo RENAME_SLOTS. A thread that sees a later time reads its name again.
	 */
	_Alignas(64) _Atomic uint64_t renamed_at[RENAME_SLOTS];
	/* What the agent has reported, by enum patch_report (probe_table.h). */
	_Atomic uint64_t patch_counters[PATCH_COUNTERS];
	_Alignas(1024) struct ring rings[];
};

_Static_assert(sizeof(struct buffer_header) == 1024, "the layout is fixed");

enum { NAME_SIZE = 16, LOG_LENGTH = 4096, BUILD_ID_MAX = 20 };

/*
 * The first word of a log entry. It is 0 while the entry is being written, and then the entry's
 * index in the log plus 1.
 */
typedef _Atomic uint64_t log_serial;

/*
 * An entry in the log of thread names. A thread logs its own name and its process's at its first
 * event, so that no event has to carry them.
 */
struct name_entry {
	_Alignas(64) log_serial serial;
	uint64_t writer;
	uint64_t time; /* when the thread had these names, by CLOCK_MONOTONIC */
	char thread[NAME_SIZE];
	char process[NAME_SIZE];
	/*
	 * A value that changes at an exec, and so tells apart the programs that one process
	 * executes. It is an address on the main thread's stack, or 0 if that is unknown.
	 */
	uint64_t program;
};

/*
 * An entry in the log of code mappings. A process logs where its code is mapped before it writes
 * its first stack, since the process may be gone when the recorder unwinds that stack.
 */
struct mapping_entry {
	_Alignas(64) log_serial serial;
	uint64_t writer;
	uint64_t time;
	/*
	 * When the process logged its first mapping since its last exec. A new value therefore
	 * shows that the process has executed another program.
	 */
	uint64_t began;
	uint64_t start, end, offset, inode;
	uint32_t build_id_size;
	uint8_t build_id[BUILD_ID_MAX];
	char path[424];
};

static inline size_t log_entry_size(enum buffer_log log)
{
	return log == LOG_NAMES ? sizeof(struct name_entry) : sizeof(struct mapping_entry);
}

/*
 * One process's view of a mapped buffer. Applications and the recorder each compute their own from
 * the geometry, and trust nothing in the file for it.
 */
struct buffer {
	struct buffer_header *header;
	char *data;		  /* where the first ring begins */
	uint64_t ring_size;	  /* the bytes in a full-sized ring, or in one CPU's cells */
	uint64_t small_ring_size; /* equal to `ring_size` if all rings are alike */
	uint32_t packet_size;	  /* the bytes in a packet of a full-sized ring */
	uint32_t ring_count;
	enum buffer_mode mode;
	struct type_registry *registry;
	char *logs[BUFFER_LOGS]; /* the log of mappings is NULL without `has_mappings` */
	bool has_stacks;
	bool has_mappings;
	struct count_table table;
	/* The bytes in the section of keys, or 0 if the recorder does not count. */
	size_t table_size;
	size_t header_size;
	size_t size; /* the bytes in the whole file */
};

/* Computes the sizes in `buffer` from `geometry`. Returns false if the geometry is not valid. */
bool buffer_measure(struct buffer *buffer, const struct buffer_geometry *geometry,
		    enum buffer_mode mode);
/*
 * Call this after buffer_measure(). It allocates the pages of the buffer's file, and then gives the
 * file its full size. Returns 0 or a negative errno.
 */
int buffer_allocate(const struct buffer *buffer, const struct buffer_geometry *geometry, int fd);
/*
 * Call this after buffer_measure(). It maps the buffer's file, and sets the pointers in `buffer`.
 * Returns 0 or a negative errno.
 */
int buffer_map(struct buffer *buffer, int fd);
/* Stores the ring count, ring size, clock and version in a mapped buffer's header. */
void buffer_write_header(const struct buffer *buffer, uint32_t clock);

/* Where one ring of a mapped buffer is in memory, and the size of its packets. */
struct ring_view {
	char *data;
	uint32_t mask; /* the ring's size in bytes, less 1 */
	uint32_t packet_size;
};

/*
 * Fills in one element of `ring_views` for each ring of a mapped buffer. `cpus` is the member of
 * that name in the geometry that was passed to buffer_measure().
 */
void buffer_locate_rings(const struct buffer *buffer, const uint8_t *cpus,
			 struct ring_view *ring_views);

static inline uint64_t ring_view_size(const struct ring_view *view)
{
	return (uint64_t)view->mask + 1;
}

/* Returns the address of a position in the ring, such as its head or its tail. */
static inline char *ring_view_at(const struct ring_view *view, uint64_t position)
{
	return view->data + (position & view->mask);
}

static inline log_serial *buffer_log_entry(const struct buffer *buffer, enum buffer_log log,
					   uint64_t index)
{
	return (log_serial *)(buffer->logs[log] + index % LOG_LENGTH * log_entry_size(log));
}

/* Returns whether a ring has memory in the file. `cpus` is the geometry's member of that name. */
static inline bool buffer_has_ring(const struct buffer *buffer, const uint8_t *cpus, uint32_t ring)
{
	return (buffer->mode == BUFFER_LOCKED && !buffer->table_size) || cpu_has_ring(cpus[ring]);
}

/* Returns a CPU's cells in a buffer that counts. They take the place of that CPU's ring. */
static inline uint64_t *buffer_cells(const struct buffer *buffer, uint32_t cpu)
{
	return (uint64_t *)(buffer->data + cpu * buffer->ring_size);
}
