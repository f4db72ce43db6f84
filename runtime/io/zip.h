// As much of the Zip format as .npz files use: stored and deflated members, and Zip64.
#ifndef IO_ZIP_H
#define IO_ZIP_H

#include "io/array.h"

#include <stdio.h>
#include <zlib.h>

// Reads a run of bytes in order: plain ones, or a member of an archive.
typedef struct ByteReader {
    const uint8_t *next, *end;
    uint64_t left; // bytes still to deliver
    bool deflated, checked;
    uint32_t crc, expected_crc;
    z_stream stream;
} ByteReader;

ByteReader byte_reader_plain(const void *bytes, size_t size);
// The checksum is compared on reading the last byte.
bool byte_reader_read(ByteReader *reader, void *into, size_t count, IoError *error);
void byte_reader_close(ByteReader *reader);

bool zip_is_archive(const void *bytes, size_t size);
// Opens the member NAME.npy, or else the only one.
bool zip_open_member(const void *bytes, size_t size, const char *name, ByteReader *reader, IoError *error);

// A member NAME.npy to store, whose contents are a head and then a body.
typedef struct ZipMember {
    const char *name;
    const void *head, *body;
    size_t head_size, body_size;
    uint32_t crc; // set by zip_write
} ZipMember;

void zip_write(FILE *stream, int count, ZipMember *members);

#endif
