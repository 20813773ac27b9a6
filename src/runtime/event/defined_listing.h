/*
 * How `weft events` finds the events that a running process has defined with weft_define().
 *
 * libweft keeps their declarations in listings, which are blocks of LISTING_SIZE bytes. Just before
 * each listing it maps LISTING_MARKER_SIZE bytes of an empty memfd called LISTING_NAME, which shows
 * in /proc/PID/maps. In a listing, each declaration begins with LISTING_SHOWN or LISTING_HIDDEN,
 * which says whether `weft events` shows the event, and ends with a NUL.
 */
#pragma once

#define LISTING_NAME "weft-events"

enum {
	LISTING_SIZE = 1 << 18,
	LISTING_MARKER_SIZE = 1 << 16,
	LISTING_SHOWN = '+',
	LISTING_HIDDEN = '-'
};
