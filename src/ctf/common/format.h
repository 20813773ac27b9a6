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
 * The name of an event type that never occurs. The writer declares it in each stream class that has
 * a stack among its contexts, since Babeltrace 2.0 aborts if such a class has no event type.
 */
#define CTF_FILLER_EVENT "weft:filler"

/*
 * The value of "weft_format" in a trace's metadata. Raise it with any change that would make an
 * earlier Weft misread a trace.
 */
#define TRACE_FORMAT_VERSION 2

/*
 * The head of each of Weft's packets, which is CTF's packet header and packet context together.
 * `content_size` and `packet_size` count bits. The structure must match the TSDL in
 * ctf/write/metadata.c.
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
 * The trailer that follows each packet's content, where other readers see padding. If these fields
 * were in the packet's header, Babeltrace would warn of them. If they were in its context,
 * Babeltrace would print them with every event. Zeros may follow the trailer.
 */
struct ctf_trailer {
	uint32_t pid_ns; /* the PID namespace of all the packet's events, or 0 */
	/*
	 * The `enum loss` that says why this packet's `events_discarded` is higher than the
	 * previous packet's. That loss came before this packet's events.
	 */
	uint32_t loss_cause;
	/*
	 * If the events came from an application's ring, the next three members let the recovery of
	 * a killed recorder read on in that ring from exactly where this packet ends.
	 */
	uint64_t ring;	   /* a number that identifies the ring, or 0 */
	uint64_t position; /* the ring's position, in bytes, after the packet's last event */
	uint64_t lost;	   /* how many events the ring has lost so far by being full */
};

/*
 * The suffix in the file name of a stream's companion. A companion is a second stream with no
 * events, which reports those losses of the first stream that no event follows.
 */
#define LOSS_STREAM_SUFFIX "-losses"

/* The prefixes of the directories of numbered chunks and snapshots. Each can be read by itself. */
#define TRACE_CHUNK_PREFIX "chunk-"
#define TRACE_SNAPSHOT_PREFIX "snapshot-"

/* The directory to which a background session moves each chunk that has ended. */
#define TRACE_ARCHIVES_DIRECTORY "archives"

/*
 * The directory of the sidecar files, which are not CTF, and the files' names. Each part has such a
 * directory. A part is a chunk, a snapshot, or the whole of an undivided recording.
 */
#define TRACE_SIDECAR_DIRECTORY "weft"
#define TRACE_THREADS_FILE "threads"
#define TRACE_SYMBOLS_FILE "symbols"
#define TRACE_PAUSES_FILE "pauses"
#define TRACE_LOSSES_FILE "losses"

/* The sidecar files that grow line by line while a part is open. */
enum sidecar { SIDECAR_THREADS, SIDECAR_SYMBOLS, SIDECAR_PAUSES, SIDECAR_COUNT };

/*
 * The opening of a metadata comment that other readers skip, and whose contents Weft parses as
 * ordinary metadata. Such a comment holds the enumeration labels whose values Trace Compass cannot
 * parse.
 */
#define WEFT_ONLY_COMMENT "/*weft:"

/* CTF has no pointers, booleans or bytes, so type aliases mark them. Other readers see integers. */
#define ALIAS_POINTER "weft_pointer_t"
#define ALIAS_BOOL "weft_bool_t"
#define ALIAS_BYTE "weft_byte_t"
/* The alias of a string that takes the place of a field which could not be read. */
#define ALIAS_MISSING "weft_missing_t"

/*
 * The prefix of the attribute "model.emf.uri" in a kernel event's metadata. Words follow it, with
 * spaces between them. First is "half=PHASE", with the number of the event's `enum phase`. Next is
 * an "argN=INDEX" for each field that holds the call's Nth argument, with the field's index. Last
 * are the event's selectors, escaped as in the sidecar files.
 */
#define WEFT_URI_SCHEME "weft:"
/* The model.emf.uri of an application's event that has fields which only filters see. */
#define FILTER_ONLY_FIELDS_URI WEFT_URI_SCHEME "unwritten"

/*
 * A part's account may record when the traced programs were killed. A thread that dies within this
 * time afterwards is taken to have died of that kill.
 */
#define KILL_WINDOW_NS INT64_C(5000000000)
