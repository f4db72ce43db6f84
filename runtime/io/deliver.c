// Saves or prints the results of a call.
#include "io/call.h"

#include "io/file.h"
#include "io/npy.h"
#include "io/print.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { EVERY_RESULT = -1 };

// What one -o asks for.
typedef struct Request {
    const char *path;
    int operand;
} Request;

static bool is_result(const IoOperand *operand) {
    return operand->role == IO_ROLE_OUT || operand->role == IO_ROLE_INOUT;
}

static int count_results(const IoSignature *signature) {
    int count = 0;
    for (int i = 0; i < signature->operand_count; i++)
        count += is_result(&signature->operands[i]);
    return count;
}

static bool parse_request(const IoSignature *signature, const char *output, Request *request,
                          IoError *error) {
    size_t length = strspn(output, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    bool named = length > 0 && output[length] == '=';
    *request = (Request){named ? output + length + 1 : output, EVERY_RESULT};
    error->is_limit = false;
    if (!named && !io_has_extension(output, ".npy"))
        return true;
    if (!named && count_results(signature) != 1)
        return io_fail(error, "'%s' has %d results and an .npy file holds one; use -o FILE.npz or -o NAME=%s",
                       signature->name, count_results(signature), output);
    for (int i = 0; i < signature->operand_count; i++) {
        const IoOperand *operand = &signature->operands[i];
        bool matches = strlen(operand->name) == length && memcmp(operand->name, output, length) == 0;
        if (is_result(operand) && (!named || matches)) {
            request->operand = i;
            return true;
        }
    }
    return io_fail(error, "-o %s: '%s' has no out or inout operand '%.*s'", output, signature->name,
                   (int)length, output);
}

bool io_check_outputs(const IoSignature *signature, int count, const char *const *outputs, int source_count,
                      const char *const *sources, IoError *error) {
    for (int i = 0; i < count; i++) {
        Request request, earlier;
        if (!parse_request(signature, outputs[i], &request, error) ||
            !io_spare_sources(request.path, source_count, sources, error))
            return false;
        for (int j = 0; j < i; j++)
            if (parse_request(signature, outputs[j], &earlier, error) &&
                (strcmp(earlier.path, request.path) == 0 || io_is_same_output(earlier.path, request.path)))
                return io_fail(error, "two -o options name '%s'", request.path);
    }
    return true;
}

static bool write_request(const IoCall *call, Request request, FILE *stream, IoError *error) {
    const IoSignature *signature = call->signature;
    if (request.operand != EVERY_RESULT && !io_has_extension(request.path, ".npz"))
        return io_write_npy(stream, &call->arrays[request.operand], error);
    const char **names = calloc((size_t)signature->operand_count + 1, sizeof *names);
    HostArray *arrays = calloc((size_t)signature->operand_count + 1, sizeof *arrays);
    int count = 0;
    for (int i = 0; names && arrays && i < signature->operand_count; i++)
        if (request.operand == EVERY_RESULT ? is_result(&signature->operands[i]) : request.operand == i) {
            names[count] = signature->operands[i].name;
            arrays[count++] = call->arrays[i];
        }
    bool done =
        names && arrays ? io_write_npz(stream, count, names, arrays, error) : io_fail(error, "out of memory");
    free(names);
    free(arrays);
    return done;
}

static bool print_results(const IoCall *call, FILE *stream, IoError *error) {
    const IoSignature *signature = call->signature;
    bool labelled = count_results(signature) > 1;
    for (int i = 0; i < signature->operand_count; i++) {
        const HostArray *array = &call->arrays[i];
        if (!is_result(&signature->operands[i]))
            continue;
        if (labelled)
            fprintf(stream, "%s =%c", signature->operands[i].name, array->rank ? '\n' : ' ');
        io_print_array(stream, array->dtype, array->rank, array->shape, array->data);
        fputc('\n', stream);
    }
    return (fflush(stream) == 0 && !ferror(stream)) ||
           io_fail(error, "cannot print the results: %s", strerror(errno));
}

bool io_deliver(const IoCall *call, int count, const char *const *outputs, FILE *stream, IoError *error) {
    error->is_limit = false;
    if (count == 0)
        return print_results(call, stream, error);
    OutputFile *files = calloc((size_t)count, sizeof *files);
    if (!files)
        return io_fail(error, "out of memory");
    bool done = true;
    for (int i = 0; done && i < count; i++) {
        Request request;
        done = parse_request(call->signature, outputs[i], &request, error) &&
               output_open(&files[i], request.path, error) &&
               write_request(call, request, files[i].stream, error);
    }
    done = done && output_commit(files, count, error);
    output_discard(files, count);
    free(files);
    return done;
}
