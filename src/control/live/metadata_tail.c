#include "control/live/metadata_tail.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "ctf/common/format.h"

#define METADATA_MAX (256 * MIB)
/* Weft indents all that is within a block, so this text only ever ends a whole declaration. */
#define DECLARATION_END "\n};\n"

struct __attribute__((packed)) metadata_packet {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t checksum;
	uint32_t content_size, packet_size;
	uint8_t schemes[3];
	uint8_t major, minor;
};

void metadata_tail_destroy(struct metadata_tail *tail)
{
	text_destroy(&tail->unsent);
}

static void find_uuid(struct metadata_tail *tail)
{
	const char *uuid = strstr(text_string(&tail->unsent), "uuid = \"");
	uuid = uuid && strlen(uuid) > 44 ? uuid + strlen("uuid = \"") : NULL;
	for (size_t i = 0; uuid && i < sizeof(tail->uuid); i++, uuid += 2) {
		uuid += *uuid == '-';
		tail->uuid[i] = strtoul((char[]){ uuid[0], uuid[1], '\0' }, NULL, 16);
	}
}

/*
 * Returns how many of the first bytes are whole declarations. The rest may be a write in progress.
 */
static size_t measure_declarations(const char *text, size_t length)
{
	const size_t end_length = strlen(DECLARATION_END);
	for (; length >= end_length; length--)
		if (memcmp(text + length - end_length, DECLARATION_END, end_length) == 0)
			return length;
	return 0;
}

static void read_declarations(struct metadata_tail *tail, int directory_fd, size_t size)
{
	scoped_fd int fd = openat(directory_fd, CTF_METADATA_FILE,
				  O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	char *added = text_reserve(&tail->unsent, size);
	ssize_t got = pread(fd, added, size, tail->offset);
	size_t length = got > 0 ? measure_declarations(added, got) : 0;
	tail->unsent.length += length;
	if (!tail->offset)
		find_uuid(tail);
	tail->offset += (off_t)length;
}

bool metadata_tail_refresh(struct metadata_tail *tail, int directory_fd)
{
	struct stat info;
	if (fstatat(directory_fd, CTF_METADATA_FILE, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
	    S_ISREG(info.st_mode) && info.st_size > tail->offset &&
	    (uint64_t)info.st_size <= METADATA_MAX)
		read_declarations(tail, directory_fd, info.st_size - tail->offset);
	return tail->unsent.length;
}

void metadata_tail_put_packet(struct metadata_tail *tail, struct text *out)
{
	uint32_t bits = 8 * (sizeof(struct metadata_packet) + tail->unsent.length);
	struct metadata_packet header = { CTF_METADATA_MAGIC, .content_size = bits,
					  .packet_size = bits, .major = 1, .minor = 8 };
	memcpy(header.uuid, tail->uuid, sizeof(header.uuid));
	text_add(out, &header, sizeof(header));
	text_add(out, tail->unsent.data, tail->unsent.length);
	text_destroy(&tail->unsent);
}
