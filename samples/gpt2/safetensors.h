// Reads tensors of f32 from a .safetensors file.
#ifndef SAFETENSORS_H
#define SAFETENSORS_H

#include "support.h"

typedef struct Safetensors {
    File file;
    json_t *header;
    size_t start; // of the tensors' bytes
} Safetensors;

Safetensors safetensors_open(const char *folder, const char *name);
void safetensors_close(Safetensors *tensors);

// The bytes of a tensor, in no particular alignment. It must be [rows, columns], or [columns] if rows is 0.
const void *safetensors_find(const Safetensors *tensors, const char *name, int rows, int columns);

#endif
