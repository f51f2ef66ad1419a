"""Arrays in the ZIP. Each starts on a cache line of the file, so that it can be mapped into memory."""

import math
import mmap
import struct
import zipfile
from typing import IO

import numpy as np

from nearkin.runtime.arrays import CACHE_LINE, aligned_empty
from nearkin.runtime.jit import Array

_LOCAL_HEADER = struct.Struct("<26xHH")  # It ends with the lengths of the name and of the extra fields.
_ZIP64_FIELD_BYTES = 20
_PADDING_FIELD = struct.Struct("<HH")
_PADDING_ID = 0x4B4E  # No tool knows it, so each skips it.
_WORTH_MAPPING = 2**16
_READ_BYTES = 2**20


def write_array(archive: zipfile.ZipFile, file: IO[bytes], name: str, array: Array) -> None:
    info = zipfile.ZipInfo(name)
    # NumPy pads its own header to a whole cache line.
    padding = (
        -(file.tell() + _LOCAL_HEADER.size + len(name) + _ZIP64_FIELD_BYTES + _PADDING_FIELD.size)
        % CACHE_LINE
    )
    info.extra = _PADDING_FIELD.pack(_PADDING_ID, padding) + bytes(padding)
    with archive.open(info, "w", force_zip64=True) as member:
        np.save(member, array, allow_pickle=False)


def read_array(archive: zipfile.ZipFile, file: IO[bytes], name: str, mapped: bool) -> Array:
    info = archive.getinfo(name)
    with archive.open(info) as member:
        is_short = np.lib.format.read_magic(member) == (1, 0)
        read_header = np.lib.format.read_array_header_1_0 if is_short else np.lib.format.read_array_header_2_0
        shape, by_column, dtype = read_header(member)
        size = math.prod(shape) * dtype.itemsize
        if dtype.hasobject or not dtype.itemsize or member.tell() + size != info.file_size:
            raise ValueError(f"{name} does not hold what its header says")
        if mapped and size >= _WORTH_MAPPING:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            start = (
                info.header_offset
                + _LOCAL_HEADER.size
                + sum(_LOCAL_HEADER.unpack_from(memory, info.header_offset))
            )
            return np.ndarray(shape, dtype, memory, start + member.tell(), order="F" if by_column else "C")
        data = aligned_empty((size,), np.uint8)
        for first in range(0, size, _READ_BYTES):
            data[first : first + _READ_BYTES] = np.frombuffer(member.read(_READ_BYTES), np.uint8)
    return np.ndarray(shape, dtype, data, order="F" if by_column else "C")
