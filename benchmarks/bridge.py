"""TensorFlow's own restore through the bridge, against our direct load: `python -m benchmarks.bridge`.

Run it in a process that has not imported TensorFlow, which would keep `gs://` for itself.
"""

import filesystems.bridges.tensorflow as bridge
import tensorferry as ferry
from benchmarks.harness import BUCKET, gpt2_tensors, medians, require_equal, simulated_gcs

TARGET = 2.5


def measure() -> dict[str, float]:
    """Median seconds of `direct` and `bridge`, their `ratio`, and the checkpoint's `megabytes`."""
    bridge.install(gs=True)
    import tensorflow as tf

    tensors = gpt2_tensors()
    names, prefix = list(tensors), f"gs://{BUCKET}/bridge/model"

    def restore() -> dict[str, object]:
        """The op that `tf.train.Checkpoint.restore` and `tf.saved_model.load` read with."""
        restored = tf.raw_ops.RestoreV2(
            prefix=prefix,
            tensor_names=names,
            shape_and_slices=[""] * len(names),
            dtypes=[tf.float32] * len(names),
        )
        return dict(zip(names, restored, strict=True))

    with simulated_gcs():
        ferry.save(prefix, tensors)
        seconds = medians(
            {"direct": lambda: ferry.load(prefix), "bridge": restore},
            after=lambda name, found: require_equal(found, tensors),
        )
    megabytes = sum(tensor.nbytes for tensor in tensors.values()) / 1e6
    return seconds | {"ratio": seconds["bridge"] / seconds["direct"], "megabytes": megabytes}


def main() -> None:
    found = measure()
    print(f"{found['megabytes']:.0f} MB from the emulator, at 40 ms and 85 MB/s a connection")
    print(f"tensorferry.load                 {found['direct']:.2f} s")
    print(f"TensorFlow, through the bridge   {found['bridge']:.2f} s")
    print(f"ratio                            {found['ratio']:.2f} (target: at most {TARGET})")


if __name__ == "__main__":
    main()
