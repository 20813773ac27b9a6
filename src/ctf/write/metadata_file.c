#include "ctf/write/metadata_file.h"

enum { REPLACED_SIZE_MAX = 64 << 10 };

void metadata_file_destroy(struct metadata_file *file)
{
	text_destroy(&file->beginning);
	text_destroy(&file->declarations);
}

static void replace(struct metadata_file *file)
{
	scoped_text struct text whole = { 0 };
	text_add(&whole, file->beginning.data, file->beginning.length);
	text_add(&whole, file->declarations.data, file->declarations.length);
	file->sink->ops->write_metadata(file->sink, file->trace, &whole);
	file->written = file->declarations.length;
	file->needs_replacing = false;
}

void metadata_file_begin(struct metadata_file *file, const struct text *beginning)
{
	file->beginning.length = 0;
	text_add(&file->beginning, beginning->data, beginning->length);
	replace(file);
}

/* Adds a blank line, if that keeps a declaration of `size` bytes within one page of the file. */
static void keep_within_page(struct metadata_file *file, size_t size)
{
	size_t offset = file->beginning.length + file->declarations.length;
	size_t room = METADATA_PAGE_SIZE - offset % METADATA_PAGE_SIZE;
	if (offset < REPLACED_SIZE_MAX || size > METADATA_PAGE_SIZE)
		file->needs_replacing = true;
	else if (size > room)
		while (room--)
			text_putc(&file->declarations, room ? ' ' : '\n');
}

void metadata_file_declare(struct metadata_file *file, const struct text *declaration)
{
	if (!file->sink->ops->is_private)
		keep_within_page(file, declaration->length);
	text_add(&file->declarations, declaration->data, declaration->length);
}

void metadata_file_flush(struct metadata_file *file)
{
	size_t size = file->declarations.length - file->written;
	if (!size)
		return;
	if (!file->sink->ops->is_private && (file->needs_replacing || size > SINK_BLOCK_SIZE)) {
		replace(file);
		return;
	}
	struct text added = { .data = file->declarations.data + file->written, .length = size };
	file->sink->ops->append_metadata(file->sink, file->trace, &added);
	file->written += size;
}
