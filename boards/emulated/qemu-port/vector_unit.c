// Encodings and timings follow the ESP32-S3's Technical Reference Manual, and meanings Espressif's
// qemu too. Where those two disagree, the board stops, so no program can come to depend on either.
#include "vector_unit.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "data_cache.h"

enum { LANES = 16, LANE_BITS = 20, ACCX_BITS = 40 };

typedef enum {
    MOVE, ZERO, MULTIPLY, MULTIPLY_BY_LANE, SHIFT_OUT, MAXIMUM, MINIMUM, ZIP, UNZIP, LOOK_UP
} operation_t;
typedef enum { NEITHER, QACC, ACCX } accumulator_t;

// After its operation, an instruction with `bytes` loads u or stores v at s. Then it advances s:
// by d if it has a d, else by i accesses, where i is 1 if it has no i.
typedef struct form {
    const char *name;
    const char *bits; // from the highest down; "s3-0" is bits 3 to 0 of the operand s
    operation_t operation;
    accumulator_t accumulator;
    int bytes;
} form_t;

static const form_t forms[] = {
    {"VLD.128.IP", "1 i7 u2-1 0011 u0 i6-0 s3-0 0100", MOVE, .bytes = 16},
    {"VST.128.IP", "1 i7 v2-1 1010 v0 i6-0 s3-0 0100", MOVE, .bytes = 16},
    {"VLD.L.64.IP", "1 i7 u2-1 1001 u0 i6-0 s3-0 0100", MOVE, .bytes = 8},
    {"VST.L.64.IP", "1 i7 v2-1 0100 v0 i6-0 s3-0 0100", MOVE, .bytes = 8},
    {"VLD.128.XP", "10 u2-1 1101 u0 010 d3-0 s3-0 0100", MOVE, .bytes = 16},
    {"VST.128.XP", "10 v2-1 1101 v0 111 d3-0 s3-0 0100", MOVE, .bytes = 16},
    {"ZERO.QACC", "00100101 00001000 01000100", ZERO, QACC},
    {"ZERO.ACCX", "00100101 00001000 00000100", ZERO, ACCX},
    {"VMULAS.S8.QACC", "000110100 y2 1 y1-0 x2-0 11000100", MULTIPLY, QACC},
    {"VMULAS.S8.QACC.LD.IP",
     "1111 i5-4 u2-1 y0 000 u0 011 x1-0 y2-1 i3-0 s3-0 111 x2", MULTIPLY, QACC, 16},
    {"VMULAS.S8.ACCX.LD.IP",
     "1111 i5-4 u2-1 y0 000 u0 010 x1-0 y2-1 i3-0 s3-0 111 x2", MULTIPLY, ACCX, 16},
    {"VSMULAS.S8.QACC.LD.INCP",
     "111000 u2-1 y0 01 n0 u0 n3-1 x1-0 y2-1 1100 s3-0 111 x2", MULTIPLY_BY_LANE, QACC, 16},
    {"SRCMB.S8.QACC", "11 u2-1 1101 u0 1111010 s3-0 0100", SHIFT_OUT, QACC},
    {"SRS.ACCX", "011111100001 d3-0 s3-0 0100", SHIFT_OUT, ACCX},
    {"VMAX.S8", "10 u2-1 1110 u0 y2 1 y1-0 x2-0 01000100", MAXIMUM},
    {"VMIN.S8", "10 u2-1 1110 u0 y2 1 y1-0 x2-0 01110100", MINIMUM},
    {"VZIP.8", "11 y2-1 1100 y0 x2-0 001111010100", ZIP},
    {"VUNZIP.8", "11 y2-1 1100 y0 x2-0 001110100100", UNZIP},
    {"LDXQ.32", "1110000 w1 n0 111 w0 u2-0 x1-0 n2-1 1101 s3-0 111 x2", LOOK_UP},
};
static const form_t *const forms_end = forms + sizeof forms / sizeof *forms;

// Decoding

enum { ABSENT = -1 };

static bool read_operands(vector_instruction_t *op, const char *bits, uint32_t word, int size) {
    int operands[128], left = 8 * size, step_bits = 0;
    memset(operands, ABSENT, sizeof operands);
    while (*bits) {
        int symbol = *bits++;
        if (isdigit(symbol) && (!left || (word >> --left & 1) != symbol - '0')) {
            return false;
        }
        if (isalpha(symbol)) {
            int high = *bits++ - '0', low = high;
            if (*bits == '-') {
                low = bits[1] - '0';
                bits += 2;
            }
            int width = high - low + 1;
            if ((left -= width) < 0) {
                return false;
            }
            int so_far = operands[symbol] == ABSENT ? 0 : operands[symbol];
            operands[symbol] = so_far | (word >> left & ((1 << width) - 1)) << low;
            step_bits += symbol == 'i' ? width : 0;
        }
    }
    int sign = 1 << step_bits >> 1;
    *op = (vector_instruction_t) {
        .u = operands['u'], .v = operands['v'], .x = operands['x'], .y = operands['y'],
        .s = operands['s'], .d = operands['d'], .n = operands['n'], .w = operands['w'],
        .i = step_bits ? (operands['i'] ^ sign) - sign : 1,
    };
    return !left;
}

enum { FIRST_ACCUMULATOR = 49, FIRST_VECTOR = 56 }; // in numbers that pipeline.c leaves free

static registers_t named(int first, int operand) {
    return operand == ABSENT ? 0 : (registers_t)1 << (first + operand);
}

// A loaded vector and a sum of products are ready a cycle late, though not for the next product.
static instruction_t timing_of(const vector_instruction_t *op, uint32_t address, int size) {
    const form_t *form = op->form;
    instruction_t timing = {address, size, .cycles = 1, .latency = form->bytes ? 2 : 1};
    timing.reads = named(0, op->s) | named(FIRST_VECTOR, op->v) | named(FIRST_VECTOR, op->x)
        | named(FIRST_VECTOR, op->y);
    timing.writes = named(FIRST_VECTOR, op->u);
    if (form->operation == SHIFT_OUT) {
        timing.reads |= named(FIRST_ACCUMULATOR, form->accumulator);
        timing.writes |= named(0, op->d);
    } else if (form->operation == MULTIPLY || form->operation == MULTIPLY_BY_LANE) {
        timing.writes |= named(FIRST_ACCUMULATOR, form->accumulator);
        timing.latency = 2;
    } else if (form->operation == ZIP || form->operation == UNZIP) {
        timing.writes = timing.reads;
    } else if (form->operation == LOOK_UP) {
        timing.reads |= timing.writes; // it keeps u's other words
        timing.latency = 2;
    } else {
        timing.reads |= named(0, op->d);
    }
    return timing;
}

bool vector_decode(vector_instruction_t *op, uint32_t address, uint32_t word) {
    int size = (word & 14) == 14 ? 4 : 3;
    for (const form_t *form = forms; form < forms_end; form++) {
        if (read_operands(op, form->bits, word, size)) {
            op->form = form;
            op->timing = timing_of(op, address, size);
            return true;
        }
    }
    return false;
}

// Executing

static int8_t q[8][LANES];
static int64_t qacc[LANES], accx;
static const form_t *broken;

static _Noreturn void stop(const vector_instruction_t *op, const char *format, ...) {
    va_list values;
    va_start(values, format);
    fprintf(stderr, "%s at 0x%x: ", op->form->name, op->timing.address);
    vfprintf(stderr, format, values);
    fputc('\n', stderr);
    exit(1);
}

static bool fits(int64_t sum, int bits) {
    return llabs(sum) < (int64_t)1 << (bits - 1);
}

static int64_t clamp(int64_t value, int64_t low, int64_t high) {
    return value < low ? low : value > high ? high : value;
}

static void multiply(const vector_instruction_t *op) {
    const int8_t *x = q[op->x], *y = q[op->y];
    for (int lane = 0; lane < LANES; lane++) {
        int product = x[lane] * y[op->form->operation == MULTIPLY_BY_LANE ? op->n : lane];
        if (op->form->accumulator == ACCX) {
            accx += product;
        } else if (!fits(qacc[lane] += product, LANE_BITS)) {
            stop(op, "lane %d saturated: %d does not fit 20 bits", lane, (int)qacc[lane]);
        }
    }
    if (!fits(accx, ACCX_BITS)) {
        stop(op, "ACCX saturated");
    }
}

// The accumulator itself is shifted.
static void shift_out(const vector_instruction_t *op, context_t *c) {
    uint32_t count = c->a[op->s];
    if (count > (op->form->accumulator == ACCX ? 63 : 31)) {
        stop(op, "a shift by %u is out of range", count);
    }
    if (op->form->accumulator == ACCX) {
        accx >>= count;
        if (accx != (int32_t)accx) { // the manual saturates it, and Espressif's qemu cuts it short
            stop(op, "ACCX does not fit 32 bits");
        }
        c->a[op->d] = accx;
        return;
    }
    for (int lane = 0; lane < LANES; lane++) {
        q[op->u][lane] = clamp(qacc[lane] >>= count, INT8_MIN, INT8_MAX);
    }
}

static void choose(const vector_instruction_t *op) {
    for (int lane = 0; lane < LANES; lane++) {
        int8_t x = q[op->x][lane], y = q[op->y][lane];
        q[op->u][lane] = (x > y) == (op->form->operation == MAXIMUM) ? x : y;
    }
}

// x and y are one row of bytes. Zipped, it has theirs by turns.
static void shuffle(const vector_instruction_t *op) {
    if (op->x == op->y) {
        stop(op, "its two registers are one");
    }
    int8_t row[2 * LANES];
    for (int at = 0; at < 2 * LANES; at++) {
        int from = op->form->operation == ZIP ? at % 2 * LANES + at / 2 : at % LANES * 2 + at / LANES;
        row[at] = q[from < LANES ? op->x : op->y][from % LANES];
    }
    memcpy(q[op->x], row, LANES);
    memcpy(q[op->y], row + LANES, LANES);
}

// Halfword n of x is an index into the words at s. Espressif's qemu takes the word before that one,
// against the manual and the programs that use this on chips. Gives the nanoseconds that it waited.
static uint32_t look_up(const vector_instruction_t *op, const context_t *c, const char *memory) {
    int16_t index;
    memcpy(&index, q[op->x] + 2 * op->n, sizeof index);
    uint32_t address = c->a[op->s] + 4 * index;
    if (index < 0) {
        stop(op, "the index %d may or may not have a sign", index);
    }
    if (address % 4) {
        stop(op, "misaligned address 0x%x: it must be a multiple of 4", address);
    }
    memcpy(q[op->u] + 4 * op->w, memory + address, 4);
    return wait_for_memory(address, false);
}

// Gives the bytes that it wrote.
static int8_t *transfer(const vector_instruction_t *op, context_t *c, char *memory) {
    int bytes = op->form->bytes;
    uint32_t address = c->a[op->s];
    if (address % bytes) {
        stop(op, "misaligned address 0x%x: it must be a multiple of %d", address, bytes);
    }
    c->a[op->s] += op->d == ABSENT ? op->i * bytes : c->a[op->d];
    return op->v == ABSENT ? memcpy(q[op->u], memory + address, bytes)
        : memcpy(memory + address, q[op->v], bytes);
}

// Adds to each number of the instruction's main result. The pointer stays right.
static void spoil(const vector_instruction_t *op, context_t *c, int8_t *moved) {
    enum { ERROR = 85 };
    const form_t *form = op->form;
    if (form->accumulator == ACCX) {
        if (form->operation == SHIFT_OUT) {
            c->a[op->d] += ERROR;
        } else {
            accx += ERROR;
        }
        return;
    }
    if (form->operation == LOOK_UP) {
        q[op->u][4 * op->w] += ERROR;
        return;
    }
    for (int lane = 0; lane < (form->bytes ? form->bytes : LANES); lane++) {
        if (form->accumulator == QACC && form->operation != SHIFT_OUT) {
            qacc[lane] += ERROR;
        } else {
            (moved ? moved : q[op->u == ABSENT ? op->x : op->u])[lane] += ERROR;
        }
    }
}

uint32_t vector_execute(const vector_instruction_t *op, context_t *c, char *memory) {
    const form_t *form = op->form;
    uint32_t waited = form->bytes ? wait_for_memory(c->a[op->s], op->v != ABSENT) : 0;
    switch (form->operation) {
        case MOVE:
            break;
        case ZERO:
            if (form->accumulator == ACCX) {
                accx = 0;
            } else {
                memset(qacc, 0, sizeof qacc);
            }
            break;
        case MULTIPLY:
        case MULTIPLY_BY_LANE:
            multiply(op);
            break;
        case SHIFT_OUT:
            shift_out(op, c);
            break;
        case MAXIMUM:
        case MINIMUM:
            choose(op);
            break;
        case ZIP:
        case UNZIP:
            shuffle(op);
            break;
        case LOOK_UP:
            waited = look_up(op, c, memory);
    }
    int8_t *moved = form->bytes ? transfer(op, c, memory) : NULL;
    if (form == broken) {
        spoil(op, c, moved);
    }
    step_over(c, op->timing.size);
    return waited;
}

void vector_break(const char *name) {
    for (broken = forms; broken < forms_end; broken++) {
        if (!strcmp(broken->name, name)) {
            return;
        }
    }
    fprintf(stderr, "there is no vector instruction %s; choose one of", name);
    for (const form_t *form = forms; form < forms_end; form++) {
        fprintf(stderr, " %s", form->name);
    }
    fputc('\n', stderr);
    exit(1);
}
