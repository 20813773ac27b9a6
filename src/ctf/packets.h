/* Steps through the packets of a stream that weft wrote, without its metadata. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "ctf/format.h"
#include "ctf/metadata.h"

/* False unless a whole one is there. ret_trailer may be NULL. */
bool packet_read(int fd, off_t offset, struct ctf_packet *ret, struct ctf_trailer *ret_trailer);

/* Gives the path of each CTF trace in and below a folder, but for those that are archived. */
void traces_visit(const char *folder, void (*visit)(void *argument, const char *path),
		  void *argument);
