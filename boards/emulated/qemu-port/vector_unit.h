// The ESP32-S3's vector unit, as far as viperlite uses it. It is part of icount.so.
#pragma once
#include "pipeline.h"
#include "trap.h"

typedef struct {
    const struct form *form;
    // Vector registers (u is written), address registers, the step, the lane and u's word.
    int u, v, x, y, s, d, i, n, w;
    instruction_t timing;
} vector_instruction_t;

// Says whether `word`, the four bytes at `address`, starts with a vector instruction.
bool vector_decode(vector_instruction_t *, uint32_t address, uint32_t word);

// `memory` is the board's address 0. Stops the board where the chip would go wrong in silence.
// Gives the nanoseconds that it waited for memory.
uint32_t vector_execute(const vector_instruction_t *, context_t *, char *memory);

// Makes the instruction of that name give wrong results, or stops the board if there is none.
void vector_break(const char *name);
