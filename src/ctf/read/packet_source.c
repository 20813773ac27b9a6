#include "ctf/read/packet_source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

struct file_source {
	struct packet_source base;
	int fd;
};

static int file_source_open(struct packet_source *source, UNUSED off_t first_needed)
{
	struct stat info;
	int fd = open(source->name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	((struct file_source *)source)->fd = fd;
	source->size = fd >= 0 && fstat(fd, &info) == 0 ? info.st_size : 0;
	return fd < 0 ? errno : 0;
}

static size_t file_source_read(struct packet_source *source, void *into, size_t size, off_t offset)
{
	int fd = ((struct file_source *)source)->fd;
	size_t done = 0;
	for (ssize_t count; done < size && (count = pread(fd, (char *)into + done, size - done,
							  offset + (off_t)done)) > 0;)
		done += count;
	return done;
}

static void file_source_close(struct packet_source *source)
{
	close_indirect(&((struct file_source *)source)->fd);
}

static void source_free(struct packet_source *source)
{
	free(source->name);
	free(source);
}

struct packet_source *file_source_create(const char *path, off_t size)
{
	static const struct packet_source_ops ops = { file_source_open, file_source_read,
						      file_source_close, source_free,
						      .is_growing = false };
	struct file_source *file = xcalloc(1, sizeof(*file));
	file->base = (struct packet_source){ &ops, xstrdup(path), size };
	return &file->base;
}

struct memory_source {
	struct packet_source base;
	struct text bytes;
	off_t start; /* the offset of `bytes` in the stream */
};

static int memory_source_open(struct packet_source *source, off_t first_needed)
{
	struct memory_source *memory = (struct memory_source *)source;
	struct text *bytes = &memory->bytes;
	size_t consumed = first_needed - memory->start;
	// Waiting until half has been read keeps the cost of moving the rest in proportion.
	if (consumed > bytes->length / 2) {
		memmove(bytes->data, bytes->data + consumed, bytes->length -= consumed);
		memory->start = first_needed;
	}
	source->size = memory->start + (off_t)bytes->length;
	return 0;
}

static size_t memory_source_read(struct packet_source *source, void *into, size_t size,
				 off_t offset)
{
	const struct memory_source *memory = (struct memory_source *)source;
	memcpy(into, memory->bytes.data + (offset - memory->start), size);
	return size;
}

static void memory_source_close(UNUSED struct packet_source *source)
{
}

static void memory_source_destroy(struct packet_source *source)
{
	text_destroy(&((struct memory_source *)source)->bytes);
	source_free(source);
}

struct packet_source *memory_source_create(const char *name)
{
	static const struct packet_source_ops ops = { memory_source_open, memory_source_read,
						      memory_source_close, memory_source_destroy,
						      .is_growing = true };
	struct memory_source *memory = xcalloc(1, sizeof(*memory));
	memory->base = (struct packet_source){ &ops, .name = xstrdup(name) };
	return &memory->base;
}

void memory_source_append(struct packet_source *source, const char *packets, size_t size)
{
	text_add(&((struct memory_source *)source)->bytes, packets, size);
}
