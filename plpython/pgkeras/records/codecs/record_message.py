"""The protobuf message of a record, in a pool of its own so that no other definition clashes."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

VALUES = "values"  # the key of the feature vector, and of the label

_Field = descriptor_pb2.FieldDescriptorProto
_TENSORS = {
    "float32": (2, _Field.TYPE_FLOAT),
    "float64": (3, _Field.TYPE_DOUBLE),
    "int32": (7, _Field.TYPE_INT32),
}


def _record_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="record.proto", syntax="proto2")
    value = file.message_type.add(name="Value")
    value.oneof_decl.add(name="kind")
    value.field.add(name="bytes", number=9, type=_Field.TYPE_BYTES, oneof_index=0)
    for kind, (number, element) in _TENSORS.items():
        tensor = file.message_type.add(name=kind.title())
        parts = {"values": element, "keys": _Field.TYPE_UINT64, "shape": _Field.TYPE_UINT64}
        for at, (name, part) in enumerate(parts.items(), 1):
            field = tensor.field.add(name=name, number=at, type=part, label=_Field.LABEL_REPEATED)
            field.options.packed = True
        value.field.add(name=kind, number=number, type_name=tensor.name, oneof_index=0)
    record = file.message_type.add(name="Record")
    for at, name in enumerate(("features", "label"), 1):
        entry = record.nested_type.add(name=f"{name.title()}Entry")
        entry.options.map_entry = True
        entry.field.add(name="key", number=1, type=_Field.TYPE_STRING)
        entry.field.add(name="value", number=2, type_name="Value")
        record.field.add(name=name, number=at, type_name=entry.name, label=_Field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Record"))


Record = _record_class()
