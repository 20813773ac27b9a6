/* Former spellings of the output's interface, for callers that have yet to be changed. */
#pragma once

#define SPOOL_BLOCK_SIZE SINK_BLOCK_SIZE

#define output_count_truncated(output, count) (output_counters(output)->truncated += (count))
#define output_count_unreadable(output, count) (output_counters(output)->unreadable += (count))
#define output_count_unbinned(output, count) (output_counters(output)->unbinned += (count))
#define output_count_state(output, count) (output_counters(output)->state_dump_events += (count))
#define output_count_lost_stack(output) (output_counters(output)->lost_stacks++)
#define output_count_unnamed(output) (output_counters(output)->unnamed_threads++)

#define output_part_path(output) (output_last_part(output).path)
#define output_part_failed(output) (output_last_part(output).has_failed)
#define output_end_time(output) (output_last_part(output).end)

void output_limit_snapshots(struct output *output, uint64_t max_size);
void output_open_part_at(struct output *output, const char *path);

/* The sink keeps the descriptor. The caller gets one that is not -1, and that it will not close. */
#define output_make_archive(output, name, ret) (*(ret) = -2, output_prepare_archive(output, name))
#define output_archive(output, fd, time) \
	((fd) == -1 ? output_clear_chunk(output, time) : output_archive_chunk(output, time))
#define output_archive_last(output, fd) output_archive_chunk(output, 0)
