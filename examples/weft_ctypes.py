"""Traces a Python program through libweft, with ctypes alone.

    weft record -o trace -- python3 weft_ctypes.py
    weft view trace

Set WEFT_LIBRARY to the path of libweft.so.1, if that is not installed.
"""

import ctypes
import os
from typing import Union

INFO = 6
TYPES = {int: b"i64", float: b"f64", str: b"string"}


class Field(ctypes.Structure):
    _fields_ = [("name", ctypes.c_char_p), ("type", ctypes.c_char_p), ("flags", ctypes.c_uint32),
                ("length", ctypes.c_uint32), ("labels", ctypes.c_void_p),
                ("label_count", ctypes.c_size_t)]


class Definition(ctypes.Structure):
    _fields_ = [("size", ctypes.c_size_t), ("provider", ctypes.c_char_p), ("name", ctypes.c_char_p),
                ("level", ctypes.c_int32), ("flags", ctypes.c_uint32),
                ("fields", ctypes.POINTER(Field)), ("field_count", ctypes.c_size_t),
                ("field_size", ctypes.c_size_t)]


class Word(ctypes.Union):
    _fields_ = [("integer", ctypes.c_int64), ("real", ctypes.c_double), ("text", ctypes.c_char_p)]


class Value(ctypes.Structure):
    _fields_ = [("word", Word), ("count", ctypes.c_size_t)]


libweft = ctypes.CDLL(os.environ.get("WEFT_LIBRARY", "libweft.so.1"), use_errno=True)
libweft.weft_define.argtypes = [ctypes.POINTER(Definition)]
libweft.weft_define.restype = ctypes.c_void_p
libweft.weft_defined_enabled.argtypes = [ctypes.c_void_p]
libweft.weft_defined_emit.argtypes = [ctypes.c_void_p, ctypes.POINTER(Value), ctypes.c_size_t]
libweft.weft_defined_emit.restype = None


class Event:
    """Event("shop", "order", id=int, item=str), which is then called with those."""

    def __init__(self, provider: str, name: str, **types: type) -> None:
        self.types = list(types.values())
        fields = (Field * len(types))(*(Field(key.encode(), TYPES[kind])
                                        for key, kind in types.items()))
        self.handle = libweft.weft_define(Definition(
            ctypes.sizeof(Definition), provider.encode(), name.encode(), INFO, 0, fields,
            len(fields), ctypes.sizeof(Field)))
        if not self.handle:
            raise OSError(ctypes.get_errno(), f"cannot define {provider}:{name}")

    def __call__(self, *arguments: Union[int, float, str]) -> None:
        if not libweft.weft_defined_enabled(self.handle):
            return
        values = (Value * len(self.types))()
        for value, kind, argument in zip(values, self.types, arguments):
            if kind is str:
                value.word.text = str(argument).encode()
            else:
                setattr(value.word, "real" if kind is float else "integer", kind(argument))
        libweft.weft_defined_emit(self.handle, values, len(values))


if __name__ == "__main__":
    order = Event("shop", "order", id=int, item=str, price=float)
    for number, (item, price) in enumerate([("tea", 4.5), ("saffron", 19.9)]):
        order(number, item, price)
