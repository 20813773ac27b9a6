/* The side files that name a trace's threads and code, and list its pauses. */
#include "output/output_state.h"

#include <sys/param.h>

#include "base/units.h"
#include "output/trace_clock.h"

#define PAUSE_LINES_SIZE (32 * KIB)

static void flush_side_file(struct output *output, struct side_file *side)
{
	for (size_t at = 0; output->directory && at < side->lines.length;) {
		struct spool_block *block = spool_take_block(output->spool);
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

static bool has_parts(const struct output *output)
{
	return output->form != OUTPUT_WHOLE && output->form != OUTPUT_IN_MEMORY;
}

/* Of two texts that hold the latest lines, the newer. The older goes when that has this size. */
static struct text *latest_room(struct text lines[2], size_t size)
{
	if (lines[1].length >= size) {
		text_destroy(&lines[0]);
		lines[0] = lines[1];
		lines[1] = (struct text){ 0 };
	}
	return &lines[1];
}

void output_add_name(struct output *output, const struct thread_name *name)
{
	thread_name_format(side_file_room(output, &output->threads), name);
}

void output_count_lost_stack(struct output *output)
{
	output->own.stacks++;
}

void output_count_unnamed(struct output *output)
{
	output->own.unnamed++;
}

void output_add_code_name(struct output *output, const struct code_name *name)
{
	code_name_format(side_file_room(output, &output->symbols), name);
}

void output_pause(struct output *output, bool pauses)
{
	if (output->form == OUTPUT_IN_MEMORY || pauses == (output->paused_at != 0))
		return;
	uint64_t begin = output->paused_at, now = trace_clock_read();
	output->paused_at = output->pause_written = pauses ? now : 0;
	output->observer->on_pause(pauses ? now : begin, pauses ? 0 : now);
	if (pauses)
		return;
	pause_format(side_file_room(output, &output->pauses), begin, now);
	// The pause must reach the disk before any later event, in case the recorder is killed.
	flush_side_file(output, &output->pauses);
	if (has_parts(output))
		pause_format(latest_room(output->pause_lines, PAUSE_LINES_SIZE), begin, now);
}

void output_flush_sides(struct output *output)
{
	// Spans still end in a pause, which may itself never end.
	if (output->paused_at && output->totals.last_event >= output->pause_written) {
		output->pause_written = output->totals.last_event + 1;
		pause_format(side_file_room(output, &output->pauses), output->paused_at,
			     output->pause_written);
	}
	flush_side_file(output, &output->threads);
	flush_side_file(output, &output->symbols);
	flush_side_file(output, &output->pauses);
}

static void repeat(struct side_file *side, const struct text *lines, size_t count)
{
	side->lines.length = 0;
	for (size_t i = 0; i < count; i++)
		text_add(&side->lines, lines[i].data, lines[i].length);
}

void output_repeat_sides(struct output *output)
{
	output->threads.lines.length = 0;
	repeat(&output->pauses, output->pause_lines, COUNT_OF(output->pause_lines));
	output->pause_written = output->paused_at;
}
