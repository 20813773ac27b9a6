/*
 * How `weft events` finds the events that a process has defined at run time. A mapping of an empty
 * memfd with this name lies just before each piece of memory that has their declarations. Each is
 * there between one of the marks and a NUL.
 */
#pragma once

#define LISTING_NAME "weft-events"

enum { LISTING_SIZE = 1 << 18, LISTING_MARKER_SIZE = 1 << 16, LISTED = '+', UNLISTED = '-' };
