"""Changing one field of a message. Changing its bytes mostly gives something that protobuf itself refuses."""

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from tensorferry.runtime.registry import built_in

_NUMBERS = (0, 1, 2, 3, 7, 20, 21, 101, -1, -2, 1 << 20, 1 << 28, 2**31 - 1, 1 << 40, 2**63 - 1)
_TEXTS = ("", "^", ":", ":-1", ":9", ":99999999999", ":²", "\x1b[2J", "../")


def mutate(message, rng):
    """Change `message` in place. `ValueError` or `TypeError` means that the field refused the new value."""
    messages = list(_within(message))
    target = rng.choice(messages)
    present = [field for field, _ in target.ListFields()]
    field = rng.choice(present if present and rng.random() < 0.8 else target.DESCRIPTOR.fields)
    value = getattr(target, field.name)
    if rng.random() < 0.1:
        target.ClearField(field.name)
    elif field.message_type is None and not hasattr(value, "append"):
        setattr(target, field.name, _scalar(field, messages, rng))
    elif field.message_type is None:
        start = rng.randrange(len(value) + 1)
        value[start : start + rng.randrange(2)] = [_scalar(field, messages, rng)][: rng.randrange(4)]
    else:
        _graft(_slot(value, field, messages, rng), messages, rng)


def _within(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            items = [value] if isinstance(value, Message) else value.values() if _is_map(field) else value
            for item in items:
                if isinstance(item, Message):
                    yield from _within(item)


def _is_map(field):
    return field.message_type.GetOptions().map_entry


def _slot(value, field, messages, rng):
    if not _is_map(field):
        return value if isinstance(value, Message) else value.add()
    return value[rng.choice([key for each in messages for key in getattr(each, "attr", ())] or _TEXTS)]


def _graft(slot, messages, rng):
    if donors := [each for each in messages if type(each) is type(slot)]:
        slot.ParseFromString(rng.choice(donors).SerializeToString())


def _scalar(field, messages, rng):
    if field.type not in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES):
        return rng.choice(_NUMBERS)
    names = [each.name for each in messages if hasattr(each, "name")] or [""]
    text = rng.choice(sorted(built_in()) if field.name == "op" else names)
    if rng.random() < 0.3:
        text = rng.choice(("", text)) + rng.choice(_TEXTS)
    return text if field.type == FieldDescriptor.TYPE_STRING else text.encode()
