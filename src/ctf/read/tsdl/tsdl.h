/* The front end for TSDL, the language of CTF 1.8's metadata. */
#pragma once

#include "base/error.h"
#include "ctf/read/classes/trace_class.h"

/* Fills in an empty trace class from TSDL text. The class must be destroyed after a failure too. */
struct error *tsdl_read(const char *text, struct trace_class *trace);
