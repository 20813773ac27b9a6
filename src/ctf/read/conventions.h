/* Reads what Weft and LTTng say about an event type by convention, where CTF cannot express it. */
#pragma once

#include "event/type.h"

/*
 * Works out an event type's phase, such as entry or exit, and which selectors name it. The type
 * must have its name and fields already. `uri` is the event's attribute "model.emf.uri" in the
 * metadata, or "" (see WEFT_URI_SCHEME in ctf/common/format.h).
 */
void event_type_interpret(struct event_type *type, const char *uri, bool is_kernel);
