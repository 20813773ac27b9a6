/*
 * What Weft's writer and reader agree on beyond what the metadata says: the names of files, the
 * form of packets, and the marks for what CTF cannot express. docs/trace-format.md describes it for
 * users.
 */
#pragma once

#include <stdint.h>

#define CTF_PACKET_MAGIC UINT32_C(0xC1FC1FC1)
#define CTF_METADATA_MAGIC UINT32_C(0x75D11D57)
#define CTF_METADATA_FILE "metadata"

/*
 * An event type that never occurs. Babeltrace 2.0 aborts at a stream class that has a stack among
 * its contexts, and no event type.
 */
#define CTF_FILLER_EVENT "weft:filler"

/*
 * The "weft_format" in a trace's metadata. It is raised when an earlier Weft would misread a trace.
 */
#define TRACE_FORMAT_VERSION 2

/*
 * The header and context with which each of Weft's packets begins. Its sizes count bits. It must
 * match the TSDL in ctf/write/metadata.c.
 */
struct __attribute__((packed)) ctf_packet {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t stream_id;
	uint64_t stream_instance_id;

	uint64_t timestamp_begin;
	uint64_t timestamp_end;
	uint64_t content_size;
	uint64_t packet_size;
	uint64_t packet_seq_num;
	uint64_t events_discarded;
	uint32_t cpu_id;
};

/*
 * Follows each packet's content, where other readers see padding. In a packet's header Babeltrace
 * would warn of these fields, and in its context it would print them with every event.
 */
struct ctf_trailer {
	uint32_t pid_ns; /* the PID namespace of all the packet's events, or 0 */
	/* The cause of the packet's rise in `events_discarded`. The loss precedes its events. */
	uint32_t loss_cause;
	/* For an application's ring, these three let recovery go on from exactly this packet. */
	uint64_t ring;	   /* identifies the ring, or is 0 */
	uint64_t position; /* in the ring, after the packet's last event */
	uint64_t lost;	   /* how many events the ring has lost so far by being full */
};

/* Ends the file name of a stream's companion, which reports the losses that no event follows. */
#define LOSS_STREAM_SUFFIX "-losses"

/* Each numbered chunk or snapshot can be read by itself. Its directory's name has this prefix. */
#define TRACE_CHUNK_PREFIX "chunk-"
#define TRACE_SNAPSHOT_PREFIX "snapshot-"

/* Where a background session puts each chunk that has ended. */
#define TRACE_ARCHIVES_DIRECTORY "archives"

/* The directory in each part that holds the sidecar files, which are not CTF, and their names. */
#define TRACE_SIDECAR_DIRECTORY "weft"
#define TRACE_THREADS_FILE "threads"
#define TRACE_SYMBOLS_FILE "symbols"
#define TRACE_PAUSES_FILE "pauses"
#define TRACE_LOSSES_FILE "losses"

/* The sidecar files that grow line by line while a part is open. */
enum sidecar { SIDECAR_THREADS, SIDECAR_SYMBOLS, SIDECAR_PAUSES, SIDECAR_COUNT };

/*
 * Opens a comment in the metadata whose contents weft reads as if they were no comment. It holds
 * the labels of values that Trace Compass cannot parse.
 */
#define WEFT_ONLY_COMMENT "/*weft:"

/* CTF has no pointers, booleans or bytes, so type aliases mark them. Other readers see integers. */
#define ALIAS_POINTER "weft_pointer_t"
#define ALIAS_BOOL "weft_bool_t"
#define ALIAS_BYTE "weft_byte_t"
/* The alias of a string that takes the place of a field which could not be read. */
#define ALIAS_MISSING "weft_missing_t"

/*
 * A kernel event's model.emf.uri is this prefix, and then words with spaces between them:
 * "half=PHASE", an "argN=INDEX" for each field that is an argument, and its selectors, escaped as
 * in the sidecar files.
 */
#define WEFT_URI_SCHEME "weft:"
/* The model.emf.uri of an application's event that has fields which only filters see. */
#define FILTER_ONLY_FIELDS_URI WEFT_URI_SCHEME "unwritten"

/* Threads that die within this time after the kill that an account records died of that kill. */
#define KILL_WINDOW_NS INT64_C(5000000000)
