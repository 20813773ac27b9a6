/* Tells from a probed thread's registers whether a conditional branch is about to be taken. */
#pragma once

#include "bpf/generator.h"

/*
 * Emits code that jumps to `target` if the branch at the probe will not be taken. `condition` is
 * the branch's condition as code_decode() gives it. The register BASE must point to the probed
 * thread's struct pt_regs.
 */
void emit_unless_taken(struct assembly *code, uint32_t condition, label target);
