// Binds a command line's words to an entry point's dims and operands.
#include "io/call.h"

#include "io/extent.h"
#include "io/file.h"
#include "io/literal.h"
#include "io/npy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct Input {
    char *name;
    const char *value;
    HostArray array; // no data for a pattern
    bool accepted;
} Input;

struct IoInputs {
    int count;
    Input items[];
};

static Input *find_input(IoInputs *inputs, const char *name) {
    for (int i = 0; i < inputs->count; i++)
        if (strcmp(inputs->items[i].name, name) == 0)
            return &inputs->items[i];
    return NULL;
}

static bool add_input(IoInputs *inputs, const char *word, IoError *error) {
    const char *equals = strchr(word, '=');
    if (!equals || equals == word || !equals[1])
        return io_fail(error, "expected NAME=VALUE, not '%s'", word);
    char *name = strndup(word, (size_t)(equals - word));
    if (!name)
        return io_fail(error, "out of memory");
    bool repeated = find_input(inputs, name);
    inputs->items[inputs->count++] = (Input){.name = name, .value = equals + 1};
    return !repeated || io_fail(error, "'%s' is given twice", name);
}

// Loads every input that names the same file as `first`, since a pipe can be read only once.
static bool load_file(IoInputs *inputs, Input *first, IoError *error) {
    size_t size = 0;
    void *bytes = io_read_file(first->value, io_array_file_length, IO_ANY_SIZE, &size, error);
    bool done = bytes || io_fail(error, "operand '%s': %s", first->name, error->text);
    for (Input *input = first; done && input < inputs->items + inputs->count; input++)
        if (strcmp(input->value, first->value) == 0)
            done =
                io_decode_array(bytes, size, input->name, IO_ANY_SIZE, &input->array, error) ||
                io_fail(error, "operand '%s': cannot read '%s': %s", input->name, input->value, error->text);
    free(bytes);
    return done;
}

static bool load_input(IoInputs *inputs, Input *input, IoError *error) {
    if (input->array.data || io_is_pattern(input->value))
        return true;
    if (!io_is_literal(input->value))
        return load_file(inputs, input, error);
    return io_parse_literal(input->value, &input->array, error) ||
           io_fail(error, "operand '%s': cannot read '%.60s': %s", input->name, input->value, error->text);
}

IoInputs *io_inputs_new(int count, const char *const *words, IoError *error) {
    error->is_limit = false;
    IoInputs *inputs = calloc(1, sizeof *inputs + (size_t)count * sizeof(Input));
    if (!inputs) {
        io_fail(error, "out of memory");
        return NULL;
    }
    bool done = true;
    for (int i = 0; done && i < count; i++)
        done = add_input(inputs, words[i], error);
    for (int i = 0; done && i < inputs->count; i++)
        done = load_input(inputs, &inputs->items[i], error);
    if (done)
        return inputs;
    io_inputs_free(inputs);
    return NULL;
}

void io_inputs_free(IoInputs *inputs) {
    for (int i = 0; inputs && i < inputs->count; i++) {
        free(inputs->items[i].name);
        host_array_free(&inputs->items[i].array);
    }
    free(inputs);
}

void io_inputs_accept(IoInputs *inputs, const char *name) {
    Input *input = find_input(inputs, name);
    if (input)
        input->accepted = true;
}

typedef struct Phrase {
    char text[400];
} Phrase;

static void append(Phrase *phrase, const char *first, const char *second) {
    size_t length = strlen(phrase->text);
    snprintf(phrase->text + length, sizeof phrase->text - length, "%s%s", first, second);
}

// "f32[M, 128]".
static Phrase describe(const IoOperand *operand) {
    Phrase phrase = {""};
    append(&phrase, dtype_name(operand->dtype), "");
    for (int axis = 0; axis < operand->rank; axis++)
        append(&phrase, axis ? ", " : "[", operand->extents[axis]);
    append(&phrase, operand->rank ? "]" : "", "");
    return phrase;
}

static bool wrong_shape(const IoOperand *operand, const Input *input, IoError *error) {
    return io_fail(error, "operand '%s' is %s, but '%.200s' has shape %s", operand->name,
                   describe(operand).text, input->value, host_array_shape_text(&input->array).text);
}

static bool read_dim(const Input *input, int64_t *value, IoError *error) {
    HostArray dim = {0};
    bool is_number = input->array.data && input->array.rank == 0 && input->array.dtype != DTYPE_BOOL;
    *value =
        is_number && host_array_convert(&input->array, DTYPE_I32, &dim, error) ? *(int32_t *)dim.data : -1;
    host_array_free(&dim);
    return *value >= 0 || io_fail(error, "dim '%s' must be a whole number from 0 to %d, not '%.200s'",
                                  input->name, INT32_MAX, input->value);
}

static bool has_operand(const IoSignature *signature, const char *name) {
    for (int i = 0; i < signature->operand_count; i++)
        if (strcmp(signature->operands[i].name, name) == 0)
            return true;
    return false;
}

static bool infer_dim(IoInputs *inputs, const IoSignature *signature, const char *dim, int64_t *value,
                      IoError *error) {
    const Input *source = has_operand(signature, dim) ? NULL : find_input(inputs, dim);
    *value = -1;
    if (source && !read_dim(source, value, error))
        return false;
    for (int i = 0; i < signature->operand_count; i++) {
        const IoOperand *operand = &signature->operands[i];
        const Input *input = find_input(inputs, operand->name);
        for (int axis = 0; input && input->array.data && axis < operand->rank; axis++) {
            int64_t extent = input->array.shape[axis];
            if (strcmp(operand->extents[axis], dim) != 0 || extent == *value)
                continue;
            wrong_shape(operand, input, error);
            if (source)
                return io_fail(error, "%s, and %s is %" PRId64 " from %s=%.200s", error->text, dim, *value,
                               source->name, source->value);
            if (extent > INT32_MAX)
                return io_fail(error, "%s, and a dim is at most %d", error->text, INT32_MAX);
            *value = extent;
            source = input;
        }
    }
    return true;
}

bool io_infer_dims(IoInputs *inputs, const IoSignature *signature, int64_t *dims, IoError *error) {
    error->is_limit = false;
    for (int i = 0; i < signature->operand_count; i++) {
        const Input *input = find_input(inputs, signature->operands[i].name);
        if (input && input->array.data && input->array.rank != signature->operands[i].rank)
            return wrong_shape(&signature->operands[i], input, error);
    }
    for (int i = 0; i < signature->dim_count; i++)
        if (!infer_dim(inputs, signature, signature->dims[i], &dims[i], error))
            return false;
    return true;
}

static bool check_names(IoInputs *inputs, const IoSignature *signature, IoMissing missing, IoError *error) {
    Phrase names = {""};
    for (int i = 0; i < signature->operand_count + signature->dim_count; i++) {
        int dim = i - signature->operand_count;
        append(&names, i ? ", " : "", dim < 0 ? signature->operands[i].name : signature->dims[dim]);
    }
    for (const Input *input = inputs->items; input < inputs->items + inputs->count; input++) {
        bool known = input->accepted || has_operand(signature, input->name);
        for (int i = 0; i < signature->dim_count; i++)
            known |= strcmp(input->name, signature->dims[i]) == 0;
        if (!known)
            return io_fail(error, "'%s' has no operand or dim '%s'; it takes %s (a param is set with -D)",
                           signature->name, input->name, names.text[0] ? names.text : "none");
    }
    for (int i = 0; missing == IO_MISSING_FAILS && i < signature->operand_count; i++) {
        const IoOperand *operand = &signature->operands[i];
        if (operand->role != IO_ROLE_OUT && !find_input(inputs, operand->name))
            return io_fail(error,
                           "operand '%s', %s, has no value; give %s=FILE.npy, a literal, zeros, ones, "
                           "iota or random",
                           operand->name, describe(operand).text, operand->name);
    }
    return true;
}

// An extent that is out of range is left for the entry point to report, as a fault at its source line.
static bool shape_operand(const IoCall *call, const IoOperand *operand, const Input *given, HostArray *array,
                          IoError *error) {
    const IoSignature *signature = call->signature;
    *array = (HostArray){.dtype = operand->dtype, .rank = operand->rank};
    for (int axis = 0; axis < operand->rank; axis++) {
        const char *text = operand->extents[axis];
        int64_t *extent = &array->shape[axis];
        ExtentStatus status =
            extent_evaluate(text, signature->dim_count, signature->dims, call->dims, extent);
        if (status == EXTENT_MALFORMED)
            return io_fail(error, "operand '%s' has a malformed extent, '%.200s'", operand->name, text);
        if (status != EXTENT_OK) {
            *extent = 0;
        } else if (given && given->array.shape[axis] != *extent) {
            wrong_shape(operand, given, error);
            return io_fail(error, "%s: axis %d must be %" PRId64, error->text, axis, *extent);
        }
    }
    return true;
}

static bool bind_operand(const IoCall *call, int index, const Input *input, IoMissing missing,
                         IoError *error) {
    const IoOperand *operand = &call->signature->operands[index];
    const Input *given = input && input->array.data ? input : NULL;
    HostArray *array = &call->arrays[index];
    if (!shape_operand(call, operand, given, array, error))
        return false;
    if (given)
        return host_array_convert(&given->array, operand->dtype, array, error) ||
               io_fail(error, "operand '%s' is %s, and cannot take '%.200s': %s", operand->name,
                       describe(operand).text, given->value, error->text);
    if (!input && missing == IO_MISSING_ABSENT)
        return true;
    if (!host_array_allocate(array, error))
        return io_fail(error, "operand '%s': %s", operand->name, error->text);
    if (input || (operand->role != IO_ROLE_OUT && dtype_is_float(operand->dtype)))
        io_fill_pattern(input ? input->value : "random", operand->name, array);
    return true;
}

bool io_bind(IoInputs *inputs, const IoSignature *signature, IoMissing missing, IoCall *call,
             IoError *error) {
    size_t dims = (size_t)signature->dim_count, operands = (size_t)signature->operand_count;
    *call = (IoCall){.signature = signature,
                     .dims = calloc(dims + 1, sizeof(int64_t)),
                     .arrays = calloc(operands + 1, sizeof(HostArray)),
                     .arguments = calloc(dims + operands + 1, sizeof(void *))};
    error->is_limit = false;
    if (!call->dims || !call->arrays || !call->arguments)
        return io_fail(error, "out of memory");
    if (!check_names(inputs, signature, missing, error) ||
        !io_infer_dims(inputs, signature, call->dims, error))
        return false;
    for (size_t i = 0; i < dims; i++) {
        if (call->dims[i] < 0)
            return io_fail(error, "no array gives the dim '%s'; give it as %s=SIZE", signature->dims[i],
                           signature->dims[i]);
        call->arguments[i] = &call->dims[i];
    }
    for (size_t i = 0; i < operands; i++) {
        if (!bind_operand(call, (int)i, find_input(inputs, signature->operands[i].name), missing, error))
            return false;
        call->arguments[dims + i] = call->arrays[i].data;
    }
    return true;
}

void io_call_free(IoCall *call) {
    for (int i = 0; call->arrays && i < call->signature->operand_count; i++)
        host_array_free(&call->arrays[i]);
    free(call->dims);
    free(call->arrays);
    free(call->arguments);
    *call = (IoCall){0};
}
