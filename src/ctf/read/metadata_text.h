/* Gets the TSDL text out of a metadata file, which may be plain text or a series of packets. */
#pragma once

#include "base/error.h"
#include "base/text.h"

/* Replaces the contents of the file with its text. */
struct error *metadata_text_extract(struct text *source);
