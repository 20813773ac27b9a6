/*
 * The part of a decoder that finds the packets of its file, reads their headers and contexts, and
 * moves the window. Only decoder.c, which reads the events in the window, uses it.
 */
#pragma once

#include "base/units.h"
#include "ctf/read/decoder.h"

extern const char truncated_file[];

/* Enters the next sound packet, which may make the event a loss. Returns false at the end. */
bool decoder_next_packet(struct decoder *decoder);
/* Moves the window up to the cursor, to show more of the packet. False if the file has no more. */
bool decoder_slide_window(struct decoder *decoder);
/* Makes the event a loss that lasts from the current time to `until`, in the clock's cycles. */
void decoder_make_loss(struct decoder *decoder, uint64_t count, uint64_t cause, uint64_t until);
/* Reports damage at an offset in the file. */
void decoder_report(struct decoder *decoder, off_t offset, const char *what);

static inline uint64_t role_value(const struct scope_layout *scope_layout,
				  const struct value *values, enum role role, uint64_t otherwise)
{
	return scope_layout->roles[role] < 0 ? otherwise : values[scope_layout->roles[role]].number;
}

static inline uint64_t clock_to_ns(const struct decoder *decoder, uint64_t cycles)
{
	uint64_t frequency = decoder->frequency;
	return frequency == NS_PER_S ? cycles : (unsigned __int128)cycles * NS_PER_S / frequency;
}

static inline void set_clock(struct decoder *decoder, uint64_t cycles)
{
	uint64_t time = clock_to_ns(decoder, cycles);
	decoder->event.wall_time = (int64_t)(time + decoder->epoch_offset);
	decoder->event.time = time;
	decoder->clock = cycles;
}

/* Returns why a layout could not be read: a fault in its values, or else `otherwise`. */
static inline const char *take_fault(struct decoder *decoder, const char *otherwise)
{
	const char *fault = take_ptr(&decoder->scopes.fault);
	return fault ? fault : otherwise;
}
