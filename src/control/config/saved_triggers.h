/* Reads the triggers that LTTng 2.15 and later put into a saved session. */
#pragma once

#include "base/strings.h"
#include "base/xml.h"

/* Adds a line for each <trigger> within, in the form that trigger_config_from_line() takes. */
struct error *saved_triggers_translate(struct xml *triggers, struct strings *lines);
