/*
 * The ring buffer through which applications pass records to a recorder, and the format of those
 * records. `head` and `tail` count bytes and only grow.
 *
 *  - [tail, head) holds whole records. Bytes past `head` mean nothing.
 *  - Writers alone store `head`, once for each record, after copying the record. So a writer that
 *    is preempted, interrupted or killed leaves no hole.
 *  - The recorder alone stores `tail`. It keeps its own copy, and loads each shared value once.
 *  - A writer reads the clock after loading `head`, and starts again if `head` has moved. So times
 *    never fall from one record to the next.
 *  - The ring is divided into packets. Each begins with a RECORD_PACKET and ends with a RECORD_PAD,
 *    and a writer looks at `tail` only to begin a packet.
 *  - In a ring that overwrites, writers ignore `tail`. A copy of a packet is intact if, after the
 *    copy was made, `head` is less than the packet's position plus the ring's size.
 */
#pragma once

#include "runtime/shm/layout.h"

#define RING_SIZE_MIN (UINT64_C(4) << 10)
/* The smallest ring whose packets can hold an event with EVENT_BYTES_MAX bytes of fields. */
#define RING_SIZE_FOR_ANY_EVENT (UINT64_C(512) << 10)
#define RING_SIZE_MAX (UINT64_C(1) << 30)
#define PACKET_SIZE_MAX (UINT64_C(256) << 10)

/* The control words of one ring. The ring's bytes are in a later section of the buffer. */
struct ring {
	_Alignas(64) _Atomic uint64_t head;
	_Atomic uint64_t closed; /* set by the recorder when it accepts no more records */
	/*
	 * For a locked ring, the writer id of the thread that holds it, or 0. In a buffer that
	 * counts, the number of threads that are using this CPU's cells.
	 */
	_Atomic uint64_t owner;
	_Atomic uint64_t lost; /* how many events found the ring full */

	/* The low 32 bits of `tail` are also the futex on which writers wait for room. */
	_Alignas(64) _Atomic uint64_t tail;
	/*
	 * The records before this position are in the trace or were cleared, so a recovery skips
	 * them. The recorder stores it.
	 */
	_Atomic uint64_t saved;
	/* How many of the `lost` events the trace had reported at the position `saved`. */
	_Atomic uint64_t saved_lost;
};

/*
 * The start of every record in a ring. Records begin at multiples of 4. After an event's header
 * come, without padding:
 *
 *  - the contexts that the recorder has published, with a thread's name as 16 bytes;
 *  - the perf counters, as 8 bytes each;
 *  - a struct record_stack, if the buffer has stacks;
 *  - the fields: a number as it is, and any other field as a 32-bit length in bytes and the bytes.
 *
 * A span's entry has the span's id before its fields. A span's exit has the id, the time of the
 * entry, and `ret`. An exit that stands for the whole span (PHASE_COMPLETE) has the id, the
 * duration, `ret`, and then the entry's fields. In a locked ring, the last four bytes of an event's
 * record are the CPU.
 */
struct __attribute__((packed, may_alias)) record_header {
	uint32_t tag; /* the record's type, and its size with this header: see record_tag() */
	uint64_t time;
	uint64_t writer; /* the writer id: see writer_make() */
};

/*
 * The body of the record in which a thread writes its names to a ring, when the buffer's log has no
 * room for them. The members are those of the log's struct name_entry (buffer.h).
 */
struct __attribute__((packed, may_alias)) name_record {
	uint64_t time; /* when the thread had these names, by CLOCK_MONOTONIC */
	uint64_t program;
	char thread[16];
	char process[16];
};

/*
 * The call stack of an event, as it lies in a record. After this struct comes either a copy of the
 * stack from `sp` upwards, or a struct frame_link for each frame that the frame pointers led to.
 */
struct __attribute__((packed, may_alias)) record_stack {
	/* STACK_ABSENT, STACK_COPIED or STACK_LINKED, perhaps with flags. */
	uint16_t kind;
	uint16_t words; /* how many 8-byte words follow */
	/* The registers of the code that emitted the event. With STACK_ABSENT they are left out. */
	uint64_t ip, sp, fp;
};

/*
 * The kinds of struct record_stack: no stack, a copy of the stack, or a list of frame links.
 * STACK_SKIPS_FIRST is a flag, which says that the first frame is only an LTTng probe that called a
 * compatibility library, and that the recorder must drop it. The flag STACK_AT_INSTRUCTION says
 * that `ip` is the address of a patched instruction, and not a return address. A list of links
 * then comes after a copy of LINKED_COPY_SIZE bytes.
 */
enum { STACK_ABSENT, STACK_COPIED, STACK_LINKED, STACK_SKIPS_FIRST = 4, STACK_AT_INSTRUCTION = 8 };

enum {
	/*
	 * Fills the rest of a packet. With a writer id other than 0, the record is no padding but
	 * holds a struct name_record.
	 */
	RECORD_PAD = 0,
	/* Begins a packet. Its header has the ring's `lost` count in place of a writer id. */
	RECORD_PACKET = 1,
	/* This type and all higher ones are events, by their ids in the type registry. */
	RECORD_FIRST_EVENT = 2,
	RECORD_TYPE_BITS = 14,

	/*
	 * The bytes that stay free after any event in a packet. They hold the RECORD_PAD, and
	 * absorb the overrun of copies that move 16 bytes at a time.
	 */
	PACKET_SLACK = 48,
	/* The most bytes that an event's fields may hold, not counting their lengths. */
	EVENT_BYTES_MAX = 65536,
};

/* Packs a record's type and its size, which is a multiple of 4, into 32 bits. */
static inline uint32_t record_tag(uint32_t type, uint32_t size)
{
	return type | size << (RECORD_TYPE_BITS - 2);
}

static inline uint32_t record_type(uint32_t tag)
{
	return tag & ((1U << RECORD_TYPE_BITS) - 1);
}

static inline uint32_t record_size(uint32_t tag)
{
	return tag >> RECORD_TYPE_BITS << 2;
}

/*
 * Copies the header of a record that an application may have damaged, or may still change. Returns
 * the record's size, or 0 if that size is less than a header or more than `available`.
 */
static inline uint32_t record_read_header(const char *record, uint64_t available,
					  struct record_header *ret)
{
	if (available < sizeof(*ret))
		return 0;
	__builtin_memcpy(ret, record, sizeof(*ret));
	uint32_t size = record_size(ret->tag);
	return size >= sizeof(*ret) && size <= available ? size : 0;
}

/*
 * A writer is a thread that writes records. Its writer id, which is what any integer named `writer`
 * holds, packs its process id, its thread id and their PID namespace into 64 bits. Linux's ids have
 * 22 bits, and Linux numbers namespaces upwards from just below 0xF0000000. A namespace of 0 means
 * that the namespace is unknown.
 */
#define WRITER_ID_BITS 22
#define WRITER_NS_BASE UINT32_C(0xEFFFFFF0)

static inline uint64_t writer_make(uint32_t pid, uint32_t tid, uint32_t pid_ns)
{
	uint64_t ns = pid_ns ? pid_ns - WRITER_NS_BASE : 0;
	return pid | (uint64_t)tid << WRITER_ID_BITS | ns << 2 * WRITER_ID_BITS;
}

static inline uint32_t writer_pid(uint64_t writer)
{
	return writer & ((1U << WRITER_ID_BITS) - 1);
}

static inline uint32_t writer_tid(uint64_t writer)
{
	return writer_pid(writer >> WRITER_ID_BITS);
}

static inline uint32_t writer_pid_ns(uint64_t writer)
{
	uint32_t ns = writer >> 2 * WRITER_ID_BITS;
	return ns ? ns + WRITER_NS_BASE : 0;
}

/*
 * Returns how many bytes are written to a ring between two wake-ups of the recorder. A wake-up
 * costs microseconds, so the writers of a large ring do it only every few packets.
 */
static inline uint64_t ring_wake_stride(uint64_t ring_size, uint64_t packet_size)
{
	uint64_t stride = ring_size / 8 > packet_size ? ring_size / 8 : packet_size;
	return stride < 2 << 20 ? stride : 2 << 20;
}
