// A safetensors file is the length of a header in 8 bytes, that header in JSON, and the tensors' bytes.
#include "safetensors.h"

#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the format is little-endian");

Safetensors safetensors_open(const char *folder, const char *name) {
    File file = file_open(folder, name);
    uint64_t length = 0;
    if (file.size >= sizeof length)
        memcpy(&length, file.bytes, sizeof length);
    if (length == 0 || length > file.size - sizeof length)
        fail("%s: is not a safetensors file, or is cut short; download it again", file.path);
    return (Safetensors){file, file_json(&file, sizeof length, length), sizeof length + length};
}

void safetensors_close(Safetensors *tensors) {
    json_decref(tensors->header);
    file_close(&tensors->file);
}

const void *safetensors_find(const Safetensors *tensors, const char *name, int rows, int columns) {
    const char *path = tensors->file.path, *dtype = NULL;
    json_t *entry = json_object_get(tensors->header, name), *shape = NULL;
    json_int_t first = 0, end = 0;
    if (!entry)
        fail("%s: has no tensor '%s'", path, name);
    if (json_unpack(entry, "{s:s, s:o, s:[II]}", "dtype", &dtype, "shape", &shape, "data_offsets", &first,
                    &end))
        fail("%s: the entry of '%s' is damaged", path, name);
    if (strcmp(dtype, "F32") != 0)
        fail("%s: '%s' is %s, and only F32 is supported", path, name, dtype);

    json_t *wanted = rows ? json_pack("[ii]", rows, columns) : json_pack("[i]", columns);
    if (!json_equal(shape, wanted))
        fail("%s: '%s' has the shape %s, but config.json implies %s", path, name,
             json_dumps(shape, JSON_ENCODE_ANY), json_dumps(wanted, 0));
    json_decref(wanted);

    size_t size = (size_t)(rows ? rows : 1) * (size_t)columns * sizeof(float);
    if (first < 0 || end < first || (size_t)(end - first) != size)
        fail("%s: the offsets of '%s' do not match its shape", path, name);
    if ((size_t)end > tensors->file.size - tensors->start)
        fail("%s: is cut short before the end of '%s'; download it again", path, name);
    return tensors->file.bytes + tensors->start + first;
}
