"""Read a config.pbtxt with protobuf's own parser, so that exercises are judged without Triton.

The schema here has only the fields of Triton's ModelConfig that the lesson uses.
"""

import functools
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

_MESSAGES = {
    "ModelConfig": "string name, string platform, string backend, int32 max_batch_size, "
    "Tensor[] input, Tensor[] output, DynamicBatching dynamic_batching, "
    "InstanceGroup[] instance_group",
    "Tensor": "string name, DataType data_type, int64[] dims",
    "DynamicBatching": "int32[] preferred_batch_size, uint64 max_queue_delay_microseconds",
    "InstanceGroup": "string name, Kind kind, int32 count",
}
_ENUMS = {
    "DataType": "TYPE_INVALID TYPE_BOOL TYPE_UINT8 TYPE_UINT16 TYPE_UINT32 TYPE_UINT64 TYPE_INT8 "
    "TYPE_INT16 TYPE_INT32 TYPE_INT64 TYPE_FP16 TYPE_FP32 TYPE_FP64 TYPE_STRING TYPE_BF16",
    "Kind": "KIND_AUTO KIND_GPU KIND_CPU KIND_MODEL",
}
DATA_TYPES = _ENUMS["DataType"].split()
"""The names of Triton's data types, in the order of their numbers."""


@functools.cache
def _config_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="lesson.proto", syntax="proto3")
    for name, values in _ENUMS.items():
        enum = file.enum_type.add(name=name)
        for number, value in enumerate(values.split()):
            enum.value.add(name=value, number=number)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (declared, field_name) in enumerate(map(str.split, fields.split(",")), 1):
            kind, field = declared.removesuffix("[]"), message.field.add(name=field_name)
            field.number = number
            field.label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
            if kind.islower():
                field.type = getattr(field, f"TYPE_{kind.upper()}")
            else:
                field.type = field.TYPE_ENUM if kind in _ENUMS else field.TYPE_MESSAGE
                field.type_name = f".{kind}"
    (pool := descriptor_pool.DescriptorPool()).Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("ModelConfig"))


def parse_config(text: str) -> Any:
    """Return a config.pbtxt as a protobuf message. Raises ValueError if it can't be parsed."""
    try:
        return text_format.Parse(text, _config_class()())
    except text_format.ParseError as error:
        raise ValueError(str(error)) from None
