/* Writes the TSDL text that describes a trace, in the form that readers take for LTTng's. */
#pragma once

#include "ctf/common/format.h"
#include "event/context_options.h"
#include "event/type.h"

/* Stands for the kernel's trace wherever a trace is identified by its user's id. */
#define KERNEL_UID UINT32_MAX

/* What all the traces of one recording have in common. */
struct ctf_origin {
	const char *name; /* the "trace_name" in the metadata's environment */
	char hostname[65];
	char created[32]; /* the local date and time at which the recording was created */
	char boot_id[37];
	int64_t epoch_offset;	  /* CLOCK_REALTIME less the trace clock, in nanoseconds */
	uint64_t start;		  /* when the recording began, by the trace clock */
	uint64_t recording_id;	  /* a random number, the same in every chunk and snapshot */
	struct contexts contexts; /* the contexts of each trace's first stream class */
	/*
	 * If not 0, a snapshot may have its oldest packets trimmed to fit a limit. The writer then
	 * keeps each packet to about this many bytes, and lists the packets in each `struct
	 * sink_file`.
	 */
	uint64_t trim_step;
	/*
	 * Whether live readers follow the traces as they are written. If so, each stream's file is
	 * written as soon as the stream begins, with an empty packet.
	 */
	bool is_live;
};

/*
 * An event's header is usually a byte with the event's id, and then the low 32 bits of its time.
 * These two values of the first byte announce longer headers.
 */
enum {
	CTF_HEADER_WIDE = 254,	   /* a 16-bit id and 32 bits of time follow */
	CTF_HEADER_EXTENDED = 255, /* a 32-bit id and the whole 64-bit time follow */
};

/* The size in bytes of the longest event header. */
enum { CTF_HEADER_MAX = 13 };

/* Appends the start of a trace's metadata: its type aliases, trace block, environment and clock. */
void metadata_begin(struct text *out, const struct ctf_origin *origin, const uint8_t uuid[16],
		    uint32_t uid);
/* Appends the declaration of the stream class with the id `class`, in the trace of `uid`. */
void metadata_add_stream_class(struct text *out, const struct contexts *contexts, uint32_t uid,
			       uint32_t class);
/*
 * Appends the declaration of an event type, which has `id` within the stream class `class`. It says
 * that numbers are stored as they are, that strings end with a NUL, and that any other field
 * follows a 32-bit count unless its length is fixed.
 */
void metadata_add_event(struct text *out, const struct event_type *type, uint32_t class,
			uint32_t id);
