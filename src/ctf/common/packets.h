/* Steps through the packets of a stream that weft wrote, without its metadata. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "ctf/common/format.h"

/* The size of a packet that has no event. */
#define EMPTY_PACKET_SIZE (sizeof(struct ctf_packet) + sizeof(struct ctf_trailer))

/* What a stream's file lacks because it could not be written. */
struct missing_packets {
	uint64_t count;
	uint64_t discarded; /* the losses that those packets reported */
};

/*
 * Lowers the numbers and loss counts of the packets in memory, so that they follow on from the
 * last packet that their file has. Readers would otherwise take the file for damaged.
 */
void packets_close_gap(char *packets, size_t size, struct missing_packets missing);
/*
 * For packets that now begin a file: puts an empty packet in front, in EMPTY_PACKET_SIZE bytes of
 * spare room. `discarded` is the stream's count of losses before them.
 */
void packets_prepend_empty(char *packets, size_t size, uint64_t discarded);

/* False unless a whole one is there. ret_trailer may be NULL. */
bool packet_read(int fd, off_t offset, struct ctf_packet *ret, struct ctf_trailer *ret_trailer);

/* Gives the path of each CTF trace in and below a directory, but for those that are archived. */
void traces_visit(const char *directory, void (*visit)(void *argument, const char *path),
		  void *argument);
