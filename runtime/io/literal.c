// Parses array literals, and fills arrays with patterns.
#include "io/literal.h"

#include <errno.h>
#include <locale.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_word(const char *text, size_t length, const char *word) {
    return length == strlen(word) && strncasecmp(text, word, length) == 0;
}

static double parse_real(const char *text, char **end) {
    locale_t plain = newlocale(LC_NUMERIC_MASK, "C", (locale_t)0);
    double value = plain ? strtod_l(text, end, plain) : strtod(text, end);
    if (plain)
        freelocale(plain);
    return value;
}

// One number or truth value that fills `length` characters, in the narrowest of the four types.
static bool parse_item(const char *text, size_t length, Dtype *dtype, Scalar *value) {
    char digits[400], *end = NULL;
    size_t count = 0;
    for (size_t i = 0; i < length && length < sizeof digits; i++)
        if (text[i] != '_' || i == 0)
            digits[count++] = text[i];
    digits[count] = 0;
    *dtype = DTYPE_BOOL;
    value->i = is_word(text, length, "true");
    if (count == 0 || value->i || is_word(text, length, "false"))
        return count > 0;
    int base = strpbrk(digits, "xX") ? 16 : 10;
    errno = 0;
    value->i = digits[0] == '-' ? strtoll(digits, &end, base) : (int64_t)strtoull(digits, &end, base);
    *dtype = digits[0] != '-' && value->i < 0 ? DTYPE_U64 : DTYPE_I64;
    if (*end == 0 && errno == 0)
        return true;
    *dtype = DTYPE_F64;
    value->f = parse_real(digits, &end);
    return *end == 0;
}

bool io_is_literal(const char *text) {
    Dtype dtype = DTYPE_BOOL;
    Scalar value;
    size_t length = strlen(text);
    bool is_file =
        length > 4 && (strcmp(text + length - 4, ".npy") == 0 || strcmp(text + length - 4, ".npz") == 0);
    return !is_file && (text[0] == '[' || parse_item(text, length, &dtype, &value));
}

// The text is parsed twice: for the shape and type, and then for the elements.
typedef struct Literal {
    const char *at;
    HostArray *array;
    size_t count;
    bool has_negative;
    IoError *error;
} Literal;

static bool accept(Literal *literal, char token) {
    literal->at += strspn(literal->at, " \t\r\n");
    bool found = *literal->at == token;
    literal->at += found;
    return found;
}

static bool ragged(const Literal *literal) {
    return io_fail(literal->error, "its rows differ in length or depth");
}

static bool parse_element(Literal *literal) {
    HostArray *array = literal->array;
    size_t length = strcspn(literal->at, "[], \t\r\n");
    Dtype dtype = DTYPE_BOOL;
    Scalar value;
    if (!parse_item(literal->at, length, &dtype, &value))
        return *literal->at ? io_fail(literal->error, "expected a number at '%.20s'", literal->at)
                            : io_fail(literal->error, "a ']' is missing");
    literal->at += length;
    literal->has_negative |= dtype == DTYPE_I64 && value.i < 0;
    if (dtype > array->dtype)
        array->dtype = dtype;
    if (array->dtype == DTYPE_F64 && dtype != DTYPE_F64)
        value.f = dtype == DTYPE_U64 ? (double)(uint64_t)value.i : (double)value.i;
    if (array->data)
        dtype_store(array->dtype, array->data, literal->count++, value);
    return true;
}

static bool parse_axis(Literal *literal, int axis) {
    HostArray *array = literal->array;
    bool is_list = accept(literal, '[');
    if (is_list != (axis < array->rank) && *literal->at)
        return ragged(literal);
    if (!is_list || axis >= array->rank)
        return parse_element(literal);
    int64_t extent = 0;
    for (; !accept(literal, ']'); accept(literal, ','), extent++)
        if (!parse_axis(literal, axis + 1))
            return false;
    if (array->shape[axis] >= 0 && array->shape[axis] != extent)
        return ragged(literal);
    array->shape[axis] = extent;
    return true;
}

bool io_parse_literal(const char *text, HostArray *array, IoError *error) {
    *array = (HostArray){.dtype = DTYPE_BOOL};
    Literal literal = {.at = text, .array = array, .error = error};
    while (accept(&literal, '[')) {
        if (array->rank == DTYPE_MAX_RANK)
            return io_fail(error, "it has more than %d axes", DTYPE_MAX_RANK);
        array->shape[array->rank++] = -1;
    }
    literal.at = text;
    if (!parse_axis(&literal, 0))
        return false;
    if (!accept(&literal, 0))
        return io_fail(error, "unexpected '%.20s'", literal.at);
    if (array->dtype == DTYPE_U64 && literal.has_negative)
        array->dtype = DTYPE_F64;
    literal.at = text;
    return host_array_allocate(array, error) && parse_axis(&literal, 0);
}

bool io_is_pattern(const char *text) {
    return strcmp(text, "zeros") == 0 || strcmp(text, "ones") == 0 || strcmp(text, "iota") == 0 ||
           strcmp(text, "random") == 0;
}

// SplitMix64.
static uint64_t next_random(uint64_t *state) {
    uint64_t bits = *state += UINT64_C(0x9E3779B97F4A7C15);
    bits = (bits ^ bits >> 30) * UINT64_C(0xBF58476D1CE4E5B9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94D049BB133111EB);
    return bits ^ bits >> 31;
}

static Scalar random_element(Dtype dtype, uint64_t *state) {
    uint64_t bits = next_random(state);
    if (!dtype_is_float(dtype))
        return (Scalar){.i = (int64_t)(bits % (dtype == DTYPE_BOOL ? 2 : 10))};
    float radius = sqrtf(-2 * logf((float)((bits >> 40) + 1) * 0x1p-24F));
    return (Scalar){.f = radius * cosf((float)(bits & 0xFFFFFF) * (float)(0x1p-23 * M_PI))};
}

void io_fill_pattern(const char *text, const char *seed, HostArray *array) {
    uint64_t state = 0;
    for (; *seed; seed++)
        state = next_random(&state) + (unsigned char)*seed;
    bool is_random = strcmp(text, "random") == 0, is_iota = strcmp(text, "iota") == 0;
    int64_t constant = strcmp(text, "ones") == 0;
    for (size_t i = 0, count = host_array_count(array); i < count; i++) {
        Scalar value = {.i = is_iota ? (int64_t)i : constant};
        if (is_random)
            value = random_element(array->dtype, &state);
        else if (dtype_is_float(array->dtype))
            value.f = (double)value.i;
        dtype_store(array->dtype, array->data, i, value);
    }
}
