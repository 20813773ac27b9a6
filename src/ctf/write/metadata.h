/* Writes the TSDL text that describes a trace, in the form that readers take for LTTng's. */
#pragma once

#include "ctf/common/format.h"
#include "event/context_options.h"
#include "event/type.h"

/* In the place of a user's id, for the kernel's trace. */
#define KERNEL_UID UINT32_MAX

/* What all the traces of one recording have in common. */
struct ctf_origin {
	const char *name;
	char hostname[65];
	char created[32];
	char boot_id[37];
	int64_t epoch_offset; /* CLOCK_REALTIME less CLOCK_MONOTONIC */
	uint64_t start;
	uint64_t recording_id;	  /* random, and the same in every chunk and snapshot */
	struct contexts contexts; /* of the first class of streams */
	uint64_t trim_step; /* if not 0, packets are about this small, and listed for trimming */
	bool is_live;	    /* it is read as it is written */
};

/* An event's first byte is its id, followed by 32 bits of time, or one of these. */
enum {
	CTF_HEADER_WIDE = 254,	   /* a 16-bit id and 32 bits of time */
	CTF_HEADER_EXTENDED = 255, /* a 32-bit id and the whole time */
	CTF_HEADER_MAX = 13,
};

void metadata_begin(struct text *out, const struct ctf_origin *origin, const uint8_t uuid[16],
		    uint32_t uid);
void metadata_add_stream_class(struct text *out, const struct contexts *contexts, uint32_t uid,
			       uint32_t class);
/* Numbers are stored as they are, strings with a NUL, and the rest after a 32-bit count. */
void metadata_add_event(struct text *out, const struct event_type *type, uint32_t class,
			uint32_t id);
