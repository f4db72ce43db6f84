// The fuzz target for .npy and .npz files: what loads is also converted, printed and saved.
#include "io/npy.h"
#include "fuzz.h"
#include "io/print.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static FILE *sink;
    if (!sink)
        sink = fopen("/dev/null", "w");
    HostArray array = {0}, converted = {0};
    IoError error;
    io_array_file_length(data, size);
    if (io_decode_array(data, size, "x", 1 << 28, &array, &error)) {
        io_print_array(sink, array.dtype, array.rank, array.shape, array.data);
        if (host_array_convert(&array, (Dtype)(size % (DTYPE_F64 + 1)), &converted, &error))
            io_write_npy(sink, &converted, &error);
    }
    host_array_free(&array);
    host_array_free(&converted);
    return 0;
}
