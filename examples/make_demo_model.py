"""Make the tiny SavedModel that `tensorferry demo` runs. This script needs TensorFlow; the demo does not.

    python examples/make_demo_model.py tensorferry/cli/demo_model

The model judges the mood of a sentence by adding up a weight for each word. The weights are set, not trained.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import tensorflow as tf

WEIGHTS = {
    "wonderful": 2.5,
    "great": 2.0,
    "love": 2.0,
    "good": 1.5,
    "smooth": 1.5,
    "fast": 1.0,
    "calm": 1.0,
    "late": -1.0,
    "slow": -1.0,
    "rough": -1.5,
    "bad": -1.5,
    "broken": -2.0,
    "hate": -2.0,
    "terrible": -2.5,
}


class Mood(tf.Module):
    def __init__(self, vocabulary_file):
        lines = tf.lookup.TextFileIndex
        words = tf.lookup.TextFileInitializer(
            vocabulary_file, tf.string, lines.WHOLE_LINE, tf.int64, lines.LINE_NUMBER
        )
        self.table = tf.lookup.StaticHashTable(words, default_value=len(WEIGHTS))
        self.weights = tf.Variable([*WEIGHTS.values(), 0.0], name="weights")  # The last is any other word's.

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def judge(self, text):
        words = tf.raw_ops.StringSplit(input=tf.strings.lower(text), delimiter=" .,;!?")
        weights = tf.gather(self.weights, self.table.lookup(words.values))
        total = tf.math.unsorted_segment_sum(weights, words.indices[:, 0], tf.size(text))
        return {"label": tf.where(total < 0, "negative", "positive"), "score": tf.sigmoid(total)}


def main(folder):
    target = Path(folder).absolute()
    # TensorFlow writes the vocabulary's path into the graph, so it is given a relative one.
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        Path("vocabulary.txt").write_text("\n".join(WEIGHTS) + "\n")
        model = Mood("vocabulary.txt")
        tf.saved_model.save(model, target, signatures=model.judge)


if __name__ == "__main__":
    main(*sys.argv[1:])
