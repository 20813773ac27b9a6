/* Tells from the registers whether a probed conditional branch is about to be taken. */
#pragma once

#include "bpf/generator.h"

/* Emits code that goes to target if the branch is not taken. condition is as in instruction.h. */
void emit_unless_taken(struct assembly *code, uint32_t condition, label target);
