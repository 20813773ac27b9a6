/* The side files that name a trace's threads and code. */
#include "session/output_state.h"

#include <sys/param.h>

#include "base/units.h"

#define THREAD_LINES_SIZE (256 * KIB)

static void flush_side_file(struct output *output, struct side_file *side)
{
	for (size_t at = 0; output->folder && at < side->lines.length;) {
		struct spool_block *block = spool_take(output->spool);
		memcpy(block->data, side->lines.data + at,
		       block->size = MIN(side->lines.length - at, SPOOL_BLOCK_SIZE));
		at += block->size;
		spool_append(output->spool, &side->file, block);
	}
	side->lines.length = 0;
}

/* No line takes half a block. */
static struct text *side_file_room(struct output *output, struct side_file *side)
{
	if (side->lines.length > SPOOL_BLOCK_SIZE / 2)
		flush_side_file(output, side);
	return &side->lines;
}

void output_add_name(struct output *output, const struct thread_name *name)
{
	thread_name_format(side_file_room(output, &output->threads), name);
	struct text *lines = output->thread_lines;
	if (lines[2].length >= THREAD_LINES_SIZE) {
		text_destroy(&lines[1]);
		lines[1] = lines[2];
		lines[2] = (struct text){ 0 };
	}
	if (output->form != OUTPUT_WHOLE && output->form != OUTPUT_FED)
		thread_name_format(lines->length < THREAD_LINES_SIZE ? lines : &lines[2], name);
}

void output_add_code_name(struct output *output, const struct code_name *name)
{
	code_name_format(side_file_room(output, &output->symbols), name);
}

void output_flush_names(struct output *output)
{
	flush_side_file(output, &output->threads);
	flush_side_file(output, &output->symbols);
}

void output_repeat_names(struct output *output)
{
	output->threads.lines.length = 0;
	for (size_t i = 0; i < COUNT_OF(output->thread_lines); i++)
		text_add(&output->threads.lines, output->thread_lines[i].data,
			 output->thread_lines[i].length);
}
