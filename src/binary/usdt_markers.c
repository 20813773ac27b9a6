#include "binary/usdt_markers.h"

#include "base/cursor.h"
#include "base/memory.h"

enum { NOTE_MARKER = 3 };

struct usdt_marker *usdt_markers_read(const struct elf_object *object, size_t *ret_count)
{
	struct usdt_marker *markers = NULL;
	*ret_count = 0;
	GElf_Shdr header, base;
	Elf_Scn *section = elf_find_section(object->elf, ".note.stapsdt", &header);
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	bool has_base = elf_find_section(object->elf, ".stapsdt.base", &base);
	GElf_Nhdr note;
	size_t name_at, body_at;
	for (size_t at = 0; data && (at = gelf_getnote(data, at, &note, &name_at, &body_at));) {
		struct cursor body =
			cursor_over((const char *)data->d_buf + body_at, note.n_descsz);
		struct usdt_marker marker = { .address = cursor_u64(&body) };
		// A tool such as prelink moves the code but not the notes. The base shows by how
		// much.
		uint64_t linked_base = cursor_u64(&body),
			 shift = has_base ? base.sh_addr - linked_base : 0;
		marker.address += shift;
		marker.semaphore = cursor_u64(&body);
		marker.semaphore += marker.semaphore ? shift : 0;
		marker.provider = cursor_string(&body);
		marker.name = cursor_string(&body);
		marker.arguments = cursor_string(&body);
		if (note.n_type == NOTE_MARKER && !body.failed)
			*array_push(markers, *ret_count) = marker;
	}
	return markers;
}
