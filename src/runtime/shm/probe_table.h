/*
 * A probe table is all that the agent needs to know of one recorder's patched probes: which windows
 * of which files to move, and what to fetch, filter and record at their points. The recorder builds
 * it once (record/patch/table_builder.h), and it never changes. It has offsets and no pointers.
 *
 * The agent takes a table only from root or from the process's own user, and so trusts it. The
 * event types come after `agent_size`, since only the recorder reads them.
 */
#pragma once

#include "runtime/event/count_cell.h"
#include "runtime/event/stack.h"
#include "runtime/filter/bind.h"
#include "runtime/shm/buffer.h"
#include "runtime/shm/code_window.h"

#define AGENT_LIBRARY "libweft-agent.so"

/*
 * The environment variable that leads the agent in a COMMAND to its tables. It begins with
 * FILTER_DIGITS digits, which say how many of the process's seccomp filters are known to allow the
 * agent's system calls. Each table's path in the run directory follows, after a colon.
 */
#define PROBE_TABLES_VARIABLE "WEFT_PROBES"
enum { FILTER_DIGITS = 2 };

/* Raise this when the layout changes: a process can outlive the weft that it was started by. */
#define PROBE_TABLE_MAGIC UINT64_C(0x0002746261746677)

/* An array within the table. */
struct table_array {
	uint32_t at;
	uint32_t count;
};

/*
 * The registers at a point, and what else a field can be read from without following a pointer. The
 * general registers lie as in the kernel's struct pt_regs, so fetches name them by the same
 * offsets.
 */
struct hit {
	uint64_t r15, r14, r13, r12, bp, bx, r11, r10, r9, r8, ax, cx, dx, si, di;
	uint64_t orig_ax, ip, cs, flags, sp, ss;
	uint64_t function;   /* the address of the probed function */
	uint64_t caller;     /* the call's return address */
	uint64_t entry_time; /* at an exit, the timestamp of the entry */
	uint64_t xmm[16][2];
};

/* What a call keeps from its entry, if its exit has more to do than to record registers. */
struct call_extras {
	uint64_t entered_ns;
	uint64_t unread; /* a bit for each of the entry's fields that could not be read */
	uint64_t arguments[6];
	/* The results that the entry carries to the exit's filter follow, and then its fields. */
};

/* The value that a fetch starts from. */
enum value_origin {
	ORIGIN_CONSTANT, /* the number `start` */
	ORIGIN_HIT,	 /* the word at the offset `start` in the struct hit */
	ORIGIN_RESULT,	 /* the same, but unreadable at an exit that is a jump */
	ORIGIN_ARGUMENT, /* the argument register with the index `start`, as it was at the entry */
	ORIGIN_DURATION, /* the time since the entry */
	ORIGIN_THREAD_NAME,
	ORIGIN_UNREADABLE,
};

/* The last step in fetching a field, which is applied to the value that was read. */
enum value_finish {
	FINISH_NOTHING,
	FINISH_BITS, /* extract `args[0]` bits from bit `args[1]`; `args[2]` if they are signed */
	FINISH_INDEXED, /* add the register `args[0]` times `args[1]`, and load `args[2]` bytes */
};

enum {
	TABLE_DEREFS_MAX = 8,
	TABLE_FIELDS_MAX = 64,
	PLAIN_FIELDS_MAX = 15,
	FETCHED_STRING_MAX = 4096, /* the most bytes of a string that are recorded */
	SAVED_STRING_MAX = 256,	   /* the most that a call keeps for its exit */
};

/* How to read one field. It corresponds to a struct field_fetch of the kernel's probes. */
struct table_fetch {
	int64_t start;
	int32_t offsets[TABLE_DEREFS_MAX]; /* each step loads `sizes[i]` bytes from this offset */
	uint8_t sizes[TABLE_DEREFS_MAX];
	int32_t addend;
	int32_t args[3];
	uint8_t origin, deref_count, finish, spare;
	struct field_type type;
	/* The bytes of an array, or of text that has a fixed size. It is 0 for any other field. */
	uint64_t size;
};

/* The entry's first fields, `ip` and `parent_ip`, are also the exit's, and so are not saved. */
enum { SHARED_FIELDS = 2 };

/* Returns the bytes that a call needs to keep this field: a word, and then any data. */
static inline size_t table_fetch_saved_size(const struct table_fetch *fetch)
{
	size_t data = fetch->type.shape == SHAPE_NUMBER ? 0 :
		      fetch->size			? fetch->size :
							  SAVED_STRING_MAX + sizeof(TRUNCATED_TEXT);
	return sizeof(uint64_t) + align_up(data, 8);
}

/* A filter program, which reads field i from the words 2i and 2i + 1. */
struct table_program {
	struct table_array code;
	uint64_t fields; /* a bit for each field that the program reads */
	uint32_t reads_extras;
	uint32_t accepts_all;
};

struct table_formula {
	struct table_program program;
	struct field_type type;
	uint8_t form, bank, word, spare;
};

/* The recorded fields of an event that has only numbers from the struct hit. */
struct plain_fields {
	uint64_t sizes;	     /* the bytes of the event's number and of each field, in 4 bits each */
	uint16_t total_size; /* the sum of those */
	uint16_t offsets[PLAIN_FIELDS_MAX];
};

/* One of a probe's events. */
struct table_event {
	struct table_array fetches; /* one for each field; the complete event has none */
	uint32_t field_count;
	uint32_t recorded_count; /* how many of the fields records have; the rest are for filters */
	uint64_t duration_field; /* the bit of the field `duration`, or 0 */
	uint64_t has_data;	 /* a recorded field is a string or an array */
	struct plain_fields plain;   /* set if the layout `is_plain` */
	struct table_array formulas; /* COUNT_FORMULAS of them, or none */
	struct stack_options stacks;
};

/* What a probe does at its points. Probes that do the same share one layout. */
struct table_layout {
	/*
	 * The events, by enum phase. A probe that records only a function's return has its one
	 * event as PHASE_EXIT.
	 */
	struct table_event events[PHASE_COMPLETE + 1];
	/* The filters, as in struct pair_filters (bpf/filter.h). */
	struct table_program entry, exit_at_entry, exit_at_exit, carry;
	uint32_t carried_size;
	uint32_t extras_size; /* the bytes for a call's struct call_extras and what follows it */
	uint8_t entry_phase;  /* PHASE_INSTANT or PHASE_ENTRY */
	bool is_call;	      /* the probe is a return probe, whose events have the caller */
	bool needs_exit;
	bool reads_duration;  /* a filter or a formula needs the duration */
	bool has_complete;    /* the exit's filter or a formula needs the entry's fields */
	bool counts_complete; /* every exit is counted as the complete event */
	bool is_plain;	      /* there is no filter to run, and no pointer to follow */
	uint8_t spare;
};

/* What a probe needs a window for. A point's actions run in this order. */
enum use_role {
	USE_ENTRY,
	USE_LOOP,
	USE_RETURN,
	USE_LEAVE,
	/* The next roles are the agent's own. */
	USE_BEFORE_SYSCALL,
	USE_AFTER_SPAWN,
	USE_AFTER_EXEC,
	USE_LOADER, /* the dynamic linker has loaded or unloaded something */
	USE_HOST,   /* the window has the island of another; this is no point */
};

struct table_use {
	uint32_t window; /* an index in the file's `windows` */
	uint16_t point;
	uint16_t role;
};

/* What the agent's own sites show it. */
enum watched { WATCHES_SYSCALLS = 1, WATCHES_LOADER = 2 };

/* One place to probe. */
struct table_site {
	uint32_t number; /* its index among all the table's sites */
	uint32_t layout; /* the offset of its layout, or 0 if the site is the agent's own */
	uint32_t address;
	uint16_t has_loops;
	uint16_t shows;		 /* for one of the agent's own sites, an enum watched */
	uint64_t semaphore;	 /* the address of a marker's semaphore, or 0 */
	struct table_array uses; /* sorted by window */
};

enum { TABLE_SEGMENTS_MAX = 4 };

/* One file to patch. Addresses are those that it was linked for. */
struct table_file {
	uint64_t inode;
	uint64_t low, high; /* the extent of all its segments */
	struct table_segment {
		uint64_t offset, address, size;
	} segments[TABLE_SEGMENTS_MAX]; /* the executable ones */
	uint32_t maps_header;		/* a segment begins in the file's first page, as is usual */
	uint32_t build_id_size;
	uint8_t build_id[BUILD_ID_MAX];
	struct table_array windows; /* sorted by address */
	struct table_array sites;
};

struct probe_table {
	uint64_t magic;
	uint64_t recorder_id;
	uint32_t agent_size;
	uint32_t size;
	struct table_array files;
	/* Where each site's event types are, by its number. See record/common/probe_types.h. */
	struct table_array site_types;
};

static inline const void *table_at(const struct probe_table *table, uint32_t offset)
{
	return (const char *)table + offset;
}

/*
 * The records of all patched probes have one type, whose declaration is PROBE_DECLARATION. Their
 * fields begin with a 32-bit event number. If that has EVENT_HAS_UNREAD, a 64-bit set of the fields
 * that could not be read follows, and those fields are strings. Counts need a type for each event,
 * whose declaration goes on with a dot and the event's number.
 */
#define PROBE_DECLARATION "probe"
#define EVENT_HAS_UNREAD (UINT32_C(1) << 31)

static inline uint32_t probe_event_number(uint32_t site, enum phase phase)
{
	return site << 2 | phase;
}

/*
 * What the agent tells the recorder. It adds to the buffer's `patch_counters`, which have these
 * indexes, and gives the details in the log of mappings. Such an entry has 0 as its `end`, this
 * number as its `offset`, and a detail as its `inode`.
 */
enum patch_report {
	REPORT_EXEC,	    /* an exec of `path` begins */
	REPORT_EXEC_FAILED, /* it has failed */
	REPORT_ARRIVED,	    /* the agent has started in a new program */
	/* A site is not patched. The detail is a patch_refusal_detail(). */
	REPORT_REFUSED,
	REPORT_CONFINED,   /* the process is about to forbid the agent's system calls */
	REPORT_LOST_TRACK, /* the agent cannot follow what the process loads or executes */
	/* The next two are lost events, and have no entry in the log. */
	REPORT_UNREADABLE,
	REPORT_NO_STATE,
	PATCH_REPORTS,
};

_Static_assert((int)PATCH_REPORTS == PATCH_COUNTERS, "each report has a counter");

/* Why the agent does not patch a site. */
enum patch_refusal {
	REFUSAL_NONE,
	REFUSAL_CHANGED, /* the code in memory is not the file's */
	REFUSAL_NO_MEMORY,
	REFUSAL_UNWRITABLE,
	PATCH_REFUSALS,
};

/* Stands for all the sites of a file. */
#define WHOLE_FILE UINT32_MAX

static inline uint64_t patch_refusal_detail(uint32_t site, enum patch_refusal refusal)
{
	return (uint64_t)site << 8 | refusal;
}
