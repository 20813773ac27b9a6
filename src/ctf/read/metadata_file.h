/*
 * Turns the contents of a metadata file into a trace class. This is the one place that recognises
 * the form of the metadata, and that chooses the front end for its language.
 */
#pragma once

#include "base/error.h"
#include "ctf/read/classes/trace_class.h"

/*
 * Fills in an empty trace class from `contents`, which may be plain text or a series of metadata
 * packets. This overwrites `contents`. The class must be destroyed after a failure too.
 */
struct error *metadata_file_parse(struct text *contents, struct trace_class *trace);
