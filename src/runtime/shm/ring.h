/*
 * A ring. head and tail count bytes and only grow.
 *
 *  - [tail, head) holds whole records. Bytes past head mean nothing.
 *  - Writers alone store head, once for each record, after copying it. So a writer that is
 *    preempted, interrupted or killed leaves no hole.
 *  - The recorder alone stores tail. It keeps its own copy, and loads each shared value once.
 *  - A writer reads the clock after loading head, and gives up if head has moved. So times never
 *    fall from one record to the next.
 *  - The ring is cut into packets. Each begins with a RECORD_PACKET and ends with a RECORD_PAD, and
 *    a writer looks at tail only to begin one.
 *  - In a ring that overwrites, tail is unused. A packet that was copied is whole if, after that,
 *    head has yet to reach its place in the next lap.
 */
#pragma once

#include "runtime/shm/layout.h"

#define RING_SIZE_MIN (UINT64_C(4) << 10)
#define RING_SIZE_FOR_ANY_EVENT (UINT64_C(512) << 10)
#define RING_SIZE_MAX (UINT64_C(1) << 30)
#define PACKET_SIZE_MAX (UINT64_C(256) << 10)

struct ring {
	_Alignas(64) _Atomic uint64_t head;
	_Atomic uint64_t closed;
	_Atomic uint64_t owner; /* of a locked ring: the writer that holds it, or 0 */
	_Atomic uint64_t lost;	/* events that found it full */

	/* Its low half is also the futex on which writers wait for room. */
	_Alignas(64) _Atomic uint64_t tail;
	_Atomic uint64_t saved; /* the recorder's: what lies before it need never be recovered */
	_Atomic uint64_t saved_lost; /* and how many of lost had been told of by then */
};

/*
 * Records begin at multiples of 4. The posted contexts follow the header, with a name as 16 bytes;
 * then the counters, and in a session with stacks a struct record_stack.
 * Then come an event's fields, without padding: numbers as they are, and the rest as a 32-bit
 * length in bytes and the bytes. A span's entry has the span's id first. Its exit has the id, the
 * time of the entry, and ret; one that stands for the pair has the duration for the second, and
 * then the entry's fields. In a locked ring, the record's last four bytes are the CPU.
 */
struct __attribute__((packed, may_alias)) record_header {
	uint32_t tag; /* the type, and the size with this header */
	uint64_t time;
	uint64_t writer;
};

/* A thread's names, if the buffer's log had no room for them. */
struct __attribute__((packed, may_alias)) name_record {
	uint64_t time; /* CLOCK_MONOTONIC */
	uint64_t program;
	char thread[16];
	char process[16];
};

/* What follows it is a copy of the stack from sp, or the links that the frame pointer led to. */
struct __attribute__((packed, may_alias)) record_stack {
	uint16_t kind;
	uint16_t words;	     /* of 8 bytes, that follow */
	uint64_t ip, sp, fp; /* the caller's; with STACK_ABSENT these are left out */
};

/* The last is a flag: the first frame is a stand-in's, and is to be left out. */
enum { STACK_ABSENT, STACK_COPIED, STACK_LINKED, STACK_SKIPS_FIRST = 4 };

enum {
	RECORD_PAD = 0,	   /* takes the rest of the packet; with a writer, a struct name_record */
	RECORD_PACKET = 1, /* has the ring's lost count in place of a writer */
	RECORD_FIRST_EVENT = 2, /* from here on, types are ids in the catalog */
	RECORD_TYPE_BITS = 14,

	/* Left free after any event: for the pad, and for copies that go by 16 bytes. */
	PACKET_SLACK = 48,
	/* The most that an event's fields may hold, their lengths aside. */
	EVENT_BYTES_MAX = 65536,
};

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
 * the record's size, or 0 if that makes no sense within the `available` bytes.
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
 * A writer is a process, a thread and their PID namespace in one word. Linux's ids have 22 bits,
 * and it numbers namespaces upwards from just below 0xF0000000. Namespace 0 is unknown.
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

/* Waking the recorder costs microseconds, so a large ring does it only every few packets. */
static inline uint64_t ring_wake_stride(uint64_t ring_size, uint64_t packet_size)
{
	uint64_t stride = ring_size / 16 > packet_size ? ring_size / 16 : packet_size;
	return stride < 1 << 20 ? stride : 1 << 20;
}
