/*
 * Follows a trace's metadata file for one live reader. The file may grow in place, or be replaced
 * by one that begins with the same text. Only what is new is read, and the reader gets only whole
 * declarations.
 */
#pragma once

#include <sys/types.h>

#include "base/text.h"

/* A zeroed tail is at the start of the file. */
struct metadata_tail {
	off_t offset;	    /* the byte in the file that follows `unsent` */
	struct text unsent; /* what has been read, and the reader lacks */
	uint8_t uuid[16];   /* the trace's UUID, once anything has been read */
};

void metadata_tail_destroy(struct metadata_tail *tail);
/*
 * Reads any new declarations from the metadata file in a trace's directory. Returns whether the
 * reader lacks some metadata.
 */
bool metadata_tail_refresh(struct metadata_tail *tail, int directory_fd);
/* Appends the metadata that the reader lacks as one CTF metadata packet, and counts it as sent. */
void metadata_tail_put_packet(struct metadata_tail *tail, struct text *out);
