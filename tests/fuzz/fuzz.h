// What the fuzz targets share. A finding ends the process.
#ifndef FUZZ_FUZZ_H
#define FUZZ_FUZZ_H

#include <stddef.h>
#include <stdint.h>

// Each target defines it; libFuzzer or replay.c calls it.
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

typedef enum Language { LANGUAGE_TILE, LANGUAGE_TIR } Language;

// Takes a source as far as it goes on both targets. The simulator runs it; the CPU never does.
void fuzz_source(Language language, const uint8_t *data, size_t size);

typedef enum Outcome { OUTCOME_REFUSED, OUTCOME_FAULTED, OUTCOME_RAN } Outcome;

// Loads a .tso, and lists, runs and estimates its last entry with little memory and few steps.
Outcome fuzz_object(const void *bytes, size_t size);
// The same for the payload alone, which gets a header and a right checksum.
Outcome fuzz_payload(const uint8_t *payload, size_t size);

#endif
