/* Tells from a probed thread's registers whether a conditional branch is about to be taken. */
#pragma once

#include "bpf/generator.h"

/*
 * Emits code that jumps to `target` if the branch at the probe will not be taken. `condition` is
 * that of the branch's struct code_instruction, and BASE points to the registers.
 */
void emit_unless_taken(struct assembly *code, uint32_t condition, label target);
