"""Move a Keras model's Conv and Dense weights into PyTorch, and check the result against TensorFlow.

    python examples/keras_to_pytorch.py [FOLDER]

Only the first half needs TensorFlow: it stands for whoever trained the model. FOLDER can be in a bucket.
"""

import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf
import torch

import tensorferry as ferry


def make_keras_checkpoint(uri, images):
    """Save a model with TensorFlow's own writer, and return what it makes of `images`."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input(images.shape[1:]),
            keras.layers.Conv2D(4, (3, 5), activation="relu", bias_initializer="normal", name="conv"),
            keras.layers.Flatten(),
            keras.layers.Dense(10, bias_initializer="normal", name="dense"),
        ],
        name="net",
    )
    with tempfile.TemporaryDirectory() as scratch:
        ferry.copy(tf.train.Checkpoint(model=model).write(f"{scratch}/model"), uri)
    return model(images).numpy()


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = torch.nn.Conv2d(3, 4, (3, 5))
        self.dense = torch.nn.Linear(6 * 8 * 4, 10)

    def forward(self, images):
        features = self.conv(images).relu()
        # Keras flattens with the channels last, and the dense weights expect that order.
        return self.dense(features.permute(0, 2, 3, 1).flatten(1))


def load_into_pytorch(uri):
    weights = ferry.load(uri, weights_only=True, framework="torch")
    net = Net()
    net.load_state_dict(
        {
            "conv.weight": weights["net/conv/kernel"].permute(3, 2, 0, 1),  # From (height, width, in, out).
            "conv.bias": weights["net/conv/bias"],
            "dense.weight": weights["net/dense/kernel"].T,  # From (in, out).
            "dense.bias": weights["net/dense/bias"],
        }
    )
    return net


def main(folder="memory://keras"):
    images = np.random.default_rng(0).normal(size=(5, 8, 12, 3)).astype(np.float32)
    expected = make_keras_checkpoint(f"{folder}/model", images)
    net = load_into_pytorch(f"{folder}/model")
    found = net(torch.from_numpy(images).permute(0, 3, 1, 2)).detach().numpy()
    np.testing.assert_allclose(found, expected, atol=1e-4)
    print(f"PyTorch matches TensorFlow: the largest difference is {np.abs(found - expected).max():.1e}")


if __name__ == "__main__":
    main(*sys.argv[1:])
