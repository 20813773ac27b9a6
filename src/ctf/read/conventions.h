/* What weft and LTTng say about an event by convention, where CTF has no words for it. */
#pragma once

#include "event/type.h"

/*
 * Works out whether a type is a half of a pair, and which selectors name it. The type must have its
 * name and fields already. `uri` is its "model.emf.uri" in the metadata, or "".
 */
void event_type_interpret(struct event_type *type, const char *uri, bool is_kernel);
