/* Finds, reads and adjusts the packets of the streams that Weft writes, without their metadata. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "ctf/common/format.h"

/* The size in bytes of a packet that has no event. */
#define EMPTY_PACKET_SIZE (sizeof(struct ctf_packet) + sizeof(struct ctf_trailer))

/* The most zeros that follow a packet's trailer. */
enum { PACKET_PADDING_MAX = 4095 };

/* The packets that a stream's file lacks because they could not be written. */
struct missing_packets {
	uint64_t count;
	uint64_t discarded; /* how many lost events those packets reported */
};

/*
 * Subtracts `missing` from the sequence number and the count of lost events of each packet in
 * `packets`, so that the packets follow on from the last one in their file. Readers would otherwise
 * take the file for damaged.
 */
void packets_close_gap(char *packets, size_t size, struct missing_packets missing);
/*
 * Puts an empty packet in front of packets that have to begin a file, because the file's own first
 * packet was dropped. `packets` needs EMPTY_PACKET_SIZE bytes of spare room after its `size`.
 * `discarded` is the stream's count of lost events before these packets.
 */
void packets_prepend_empty(char *packets, size_t size, uint64_t discarded);
/* Lengthens a packet by `padding` zeros, which go after its trailer. */
void packet_pad(char *packet, size_t padding);

/*
 * Reads the head and the trailer of the packet at an offset in a file. Returns false unless a whole
 * packet is there. `ret_trailer` may be NULL.
 */
bool packet_read(int fd, off_t offset, struct ctf_packet *ret, struct ctf_trailer *ret_trailer);

/* Calls `visit` with the path of each CTF trace in and below a directory, outside its archives. */
void trace_directories_visit(const char *directory, void (*visit)(void *argument, const char *path),
			     void *argument);
