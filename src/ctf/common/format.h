/* What the writer and the reader agree on, beyond what the metadata says. */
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

/* Raised when an earlier weft would misread a trace. */
#define TRACE_FORMAT_VERSION 2

/* Every packet begins with this. It must match the text in ctf/write/metadata.c. */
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
	uint32_t pid_ns;     /* of all its events' writers, or 0 */
	uint32_t loss_cause; /* of its rise in events_discarded, which precedes its events */
	/* Of an application's ring, so that recovery can go on from exactly there. */
	uint64_t ring;	   /* or 0 */
	uint64_t position; /* after its last event */
	uint64_t lost;	   /* to being full, so far */
};

/* Added to a stream's file name, for the stream of those of its losses that no event reports. */
#define LOSS_STREAM_SUFFIX "-losses"

/* Each chunk or snapshot of a recording is a whole trace, in a directory that begins so. */
#define TRACE_CHUNK_PREFIX "chunk-"
#define TRACE_SNAPSHOT_PREFIX "snapshot-"

/* Where a background session puts each chunk that has ended. */
#define TRACE_ARCHIVES_DIRECTORY "archives"

/* The directory for all that is no CTF, and its files. */
#define TRACE_SIDE_DIRECTORY "weft"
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

/* CTF has no such types, so their aliases mark them. Other readers see plain integers. */
#define ALIAS_POINTER "weft_pointer_t"
#define ALIAS_BOOL "weft_bool_t"
#define ALIAS_BYTE "weft_byte_t"
/* A string in the place of a field that could not be read. */
#define ALIAS_MISSING "weft_missing_t"

/*
 * A kernel event's model.emf.uri is this, and then words with spaces between them: "half=HALF", an
 * "argN=INDEX" for each field that is an argument, and its selectors, escaped as in the side files.
 */
#define WEFT_URI_SCHEME "weft:"
/* That of an application's event which has fields that only filters see. */
#define FILTER_ONLY_FIELDS_URI WEFT_URI_SCHEME "unwritten"

/* Deaths this long after the time of an account's "killing" are still a part of it. */
#define KILLING_LENGTH_NS INT64_C(5000000000)
