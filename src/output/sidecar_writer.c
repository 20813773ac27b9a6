#include "output/sidecar_writer.h"

#include "base/units.h"
#include "ctf/sidecar/pauses.h"

/* The older batch of recent pauses is dropped when the newer one reaches this size. */
#define RECENT_PAUSES_SIZE (32 * KIB)

void sidecar_writer_destroy(struct sidecar_writer *writer)
{
	for (size_t i = 0; i < COUNT_OF(writer->lines); i++)
		text_destroy(&writer->lines[i]);
	for (size_t i = 0; i < COUNT_OF(writer->recent_pauses); i++)
		text_destroy(&writer->recent_pauses[i]);
}

static void flush_lines(struct sidecar_writer *writer, enum sidecar sidecar)
{
	struct text *lines = &writer->lines[sidecar];
	if (writer->is_in_part && lines->length)
		writer->sink->ops->append_sidecar(writer->sink, sidecar, lines);
	lines->length = 0;
}

/* Returns the text to add one line to. No line takes half a block, so a batch fits one block. */
static struct text *room_for_line(struct sidecar_writer *writer, enum sidecar sidecar)
{
	if (writer->lines[sidecar].length > SINK_BLOCK_SIZE / 2)
		flush_lines(writer, sidecar);
	return &writer->lines[sidecar];
}

void sidecar_writer_begin_part(struct sidecar_writer *writer)
{
	struct text *pauses = &writer->lines[SIDECAR_PAUSES];
	writer->is_in_part = true;
	writer->lines[SIDECAR_THREADS].length = pauses->length = 0;
	for (size_t i = 0; i < COUNT_OF(writer->recent_pauses); i++)
		text_add(pauses, writer->recent_pauses[i].data, writer->recent_pauses[i].length);
	writer->pause_written = writer->paused_at;
}

void sidecar_writer_end_part(struct sidecar_writer *writer, uint64_t last_event)
{
	sidecar_writer_flush(writer, last_event);
	writer->is_in_part = false;
}

void sidecar_writer_flush(struct sidecar_writer *writer, uint64_t last_event)
{
	// Spans still end in a pause, which may itself never end.
	if (writer->paused_at && last_event >= writer->pause_written) {
		writer->pause_written = last_event + 1;
		pause_format(room_for_line(writer, SIDECAR_PAUSES), writer->paused_at,
			     writer->pause_written);
	}
	for (enum sidecar sidecar = 0; sidecar < SIDECAR_COUNT; sidecar++)
		flush_lines(writer, sidecar);
}

void sidecar_writer_add_thread(struct sidecar_writer *writer, const struct thread_name *name)
{
	thread_name_format(room_for_line(writer, SIDECAR_THREADS), name);
}

void sidecar_writer_add_code(struct sidecar_writer *writer, const struct code_name *name)
{
	code_name_format(room_for_line(writer, SIDECAR_SYMBOLS), name);
}

void sidecar_writer_add_pause(struct sidecar_writer *writer, uint64_t begin, uint64_t end)
{
	pause_format(room_for_line(writer, SIDECAR_PAUSES), begin, end);
}

void sidecar_writer_begin_pause(struct sidecar_writer *writer, uint64_t time)
{
	writer->paused_at = writer->pause_written = time;
}

static void remember_pause(struct text recent[2], uint64_t begin, uint64_t end)
{
	if (recent[1].length >= RECENT_PAUSES_SIZE) {
		text_destroy(&recent[0]);
		recent[0] = recent[1];
		recent[1] = (struct text){ 0 };
	}
	pause_format(&recent[1], begin, end);
}

void sidecar_writer_end_pause(struct sidecar_writer *writer, uint64_t time)
{
	sidecar_writer_add_pause(writer, writer->paused_at, time);
	// The pause must reach the disk before any later event, in case the recorder is killed.
	flush_lines(writer, SIDECAR_PAUSES);
	if (writer->repeats_pauses)
		remember_pause(writer->recent_pauses, writer->paused_at, time);
	writer->paused_at = writer->pause_written = 0;
}
