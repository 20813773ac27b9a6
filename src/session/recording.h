/* What the parts of a running session share. */
#pragma once

#include "session/namer.h"
#include "session/options.h"
#include "session/output.h"
#include "session/timebase.h"
#include "shm/board.h"

struct recording {
	struct posting posting;
	struct timebase timebase;
	struct output *output;
	const struct rules *rules;
	bool overwrites;
	bool wants_wake; /* at the next event, if it notifies */
	struct contexts contexts;
	struct namer namer;
	int doorbell_fd; /* an eventfd, raised when any application rings */
	warning_handler *warn;
	bool has_gaps; /* events may have gone unrecorded and uncounted; a warning has said why */

	/* Told of each process that logs a name. It is the application's own word. */
	void (*on_writer)(void *argument, uid_t uid, uint32_t pid, uint32_t pid_ns);
	void *argument;

	/* Where a packet is copied to before it is parsed. */
	char packet[PACKET_SIZE_MAX + 64];
};

/* These keep the names of each part whole. */
void recording_open_part(struct recording *recording);
void recording_close_part(struct recording *recording);

/* Between packets: keeps the recording within its size. */
void recording_mind_size(struct recording *recording);
