#include "ctf/common/packets.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/dir_listing.h"

/* How many levels down a CTF trace lies at most, as in chunk-N/ust/uid/UID/64-bit. */
enum { DEPTH_MAX = 5 };

void packets_close_gap(char *packets, size_t size, struct missing_packets missing)
{
	for (char *at = packets; at < packets + size;) {
		struct ctf_packet *packet = (struct ctf_packet *)at;
		packet->packet_seq_num -= missing.count;
		packet->events_discarded -= missing.discarded;
		at += packet->packet_size / 8;
	}
}

void packets_prepend_empty(char *packets, size_t size, uint64_t discarded)
{
	memmove(packets + EMPTY_PACKET_SIZE, packets, size);
	struct ctf_packet *first = (struct ctf_packet *)packets;
	first->timestamp_end = first->timestamp_begin;
	first->content_size = 8 * sizeof(*first);
	first->packet_size = 8 * EMPTY_PACKET_SIZE;
	first->packet_seq_num--;
	first->events_discarded = discarded;
	memset(first + 1, 0, sizeof(struct ctf_trailer));
}

void packet_pad(char *packet, size_t padding)
{
	struct ctf_packet *head = (struct ctf_packet *)packet;
	memset(packet + head->packet_size / 8, 0, padding);
	head->packet_size += 8 * padding;
}

bool packet_read(int fd, off_t offset, struct ctf_packet *ret, struct ctf_trailer *ret_trailer)
{
	struct ctf_trailer trailer;
	if (pread(fd, ret, sizeof(*ret), offset) != sizeof(*ret) ||
	    ret->magic != CTF_PACKET_MAGIC || ret->packet_size >> 32 ||
	    ret->content_size < 8 * sizeof(*ret) || ret->content_size > ret->packet_size ||
	    ret->packet_size - ret->content_size < 8 * sizeof(trailer))
		return false;
	bool is_padded = ret->packet_size - ret->content_size > 8 * sizeof(trailer);
	if (is_padded &&
	    pread(fd, &(char){ 0 }, 1, offset + (off_t)(ret->packet_size / 8) - 1) != 1)
		return false;
	return pread(fd, ret_trailer ? ret_trailer : &trailer, sizeof(trailer),
		     offset + (off_t)(ret->content_size / 8)) == sizeof(trailer);
}

static void search(const char *directory, int depth,
		   void (*visit)(void *argument, const char *path), void *argument)
{
	struct stat info;
	scoped_dir DIR *listing = dir_open(AT_FDCWD, directory);
	if (listing &&
	    fstatat(dirfd(listing), CTF_METADATA_FILE, &info, AT_SYMLINK_NOFOLLOW) == 0) {
		visit(argument, directory);
		return;
	}
	for (const char *name; depth < DEPTH_MAX && (name = dir_next(listing));) {
		scoped_free char *path = xasprintf("%s/%s", directory, name);
		if (strcmp(name, TRACE_ARCHIVES_DIRECTORY) != 0 && lstat(path, &info) == 0 &&
		    S_ISDIR(info.st_mode))
			search(path, depth + 1, visit, argument);
	}
}

void trace_directories_visit(const char *directory, void (*visit)(void *argument, const char *path),
			     void *argument)
{
	search(directory, 0, visit, argument);
}
