/* The front end for TSDL, the language of CTF 1.8's metadata. */
#pragma once

#include "base/error.h"
#include "ctf/read/classes/trace_class.h"

/* Fills in an empty trace class from TSDL text. The class must be destroyed after a failure too. */
struct error *tsdl_read(const char *text, struct trace_class *trace);
/*
 * Adds to a trace class the stream and event classes of TSDL text that continues what the class was
 * filled in from. The text consists of whole declarations. After a failure, no class is added.
 */
struct error *tsdl_read_more(const char *text, struct trace_class *trace);
