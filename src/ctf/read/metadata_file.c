#include "ctf/read/metadata_file.h"

#include <sys/param.h>

#include "base/cursor.h"
#include "ctf/common/format.h"
#include "ctf/read/tsdl/tsdl.h"

#define IS_CTF_2 "it is CTF 2, and weft reads CTF 1.8"

enum { HEADER_SIZE = 37 };

static bool is_packet_magic(uint32_t word)
{
	return word == CTF_METADATA_MAGIC || __builtin_bswap32(word) == CTF_METADATA_MAGIC;
}

static bool starts_packet(struct cursor cursor)
{
	return is_packet_magic(cursor_u32(&cursor));
}

/* Replaces LTTng's metadata packets, in the traced machine's byte order, with their text. */
static struct error *unpack(struct text *contents)
{
	struct cursor cursor = cursor_over(contents->data, contents->length);
	contents->length = 0;
	// Stray bytes may follow the last packet, and its own padding may be missing.
	while (cursor_left(&cursor) >= HEADER_SIZE || starts_packet(cursor)) {
		uint32_t magic = cursor_u32(&cursor);
		bool sound = is_packet_magic(magic), swaps = magic != CTF_METADATA_MAGIC;
		cursor_take(&cursor, 20);
		uint32_t content = cursor_u32(&cursor), size = cursor_u32(&cursor);
		content = (swaps ? __builtin_bswap32(content) : content) / 8;
		size = (swaps ? __builtin_bswap32(size) : size) / 8;
		const char *versions = cursor_take(&cursor, 5);
		sound = sound && !cursor.failed;
		if (sound && versions[3] == 2)
			return error_new(IS_CTF_2);
		if (sound && (versions[0] || versions[1]))
			return error_new("it is compressed or encrypted");
		sound = sound && content >= HEADER_SIZE && content <= size;
		const char *text = sound ? cursor_take(&cursor, content - HEADER_SIZE) : NULL;
		if (!text || cursor.failed)
			return error_new("one of its packets is damaged");
		cursor_take(&cursor, MIN(size - content, cursor_left(&cursor)));
		memmove(contents->data + contents->length, text, content - HEADER_SIZE);
		contents->length += content - HEADER_SIZE;
	}
	return NULL;
}

struct error *metadata_file_parse(struct text *contents, struct trace_class *trace)
{
	bool has_packets = starts_packet(cursor_over(contents->data, contents->length));
	struct error *err = has_packets ? unpack(contents) : NULL;
	if (err)
		return err;
	// Tracers that embed their metadata as a C string may write its terminator too.
	while (contents->length && !contents->data[contents->length - 1])
		contents->length--;
	if (*text_string(contents) == '\x1e')
		return error_new(IS_CTF_2);
	return strlen(contents->data) < contents->length ? error_new("it is not text") :
							   tsdl_read(contents->data, trace);
}
