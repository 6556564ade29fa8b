"""Cases in the channels-first formats, for which TensorFlow has few CPU kernels."""

from tests.runtime.ops.harness import Case


def channels_first(op, *inputs, images=0, **attrs):
    """This channels-last call, transposed. `images` says which input they are."""
    rank = len(attrs.get("strides", "NHWC"))
    order = [0, rank - 1, *range(1, rank - 1)]
    back = [0, *range(2, rank), 1]

    def reference(tf, *tensors):
        from tensorflow.python.framework import op_def_registry

        tensors = [*tensors]
        tensors[images] = tf.transpose(tensors[images], back)
        if images:
            tensors[0] = inputs[0]
        names = [arg.name for arg in op_def_registry.get(op).input_arg]
        return tf.transpose(getattr(tf.raw_ops, op)(**dict(zip(names, tensors, strict=True)), **attrs), order)

    def reorder(values):
        width = len(values) // rank
        return [value for axis in order for value in values[axis * width : (axis + 1) * width]]

    moved = [*inputs]
    moved[images] = lambda rng: inputs[images](rng).transpose(order)
    if images:
        moved[0] = reorder(inputs[0])
    lists = {name: reorder(value) for name, value in attrs.items() if isinstance(value, list)}
    return Case(op, *moved, **attrs | lists, data_format="NCHW" if rank == 4 else "NCDHW").against(reference)
