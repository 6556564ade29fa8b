"""Fine-tune a SavedModel and put it back for TensorFlow Serving. It needs JAX, and no TensorFlow.

    python examples/fine_tune.py gs://bucket/model/1 gs://bucket/data.safetensors gs://bucket/model/2

The model has one output. The data holds a tensor named after each of its inputs, and the `target` to fit.
"""

import argparse

import jax
import jax.numpy as jnp

import tensorferry as ferry


def fine_tune(source, data, destination, steps, learning_rate):
    model = ferry.load_saved_model(source, engine="jax")
    predict, params = model.signatures["serving_default"].pure()
    inputs = ferry.load(data)
    target = inputs.pop("target")

    def loss(params, inputs, target):
        (output,) = predict(params, **inputs).values()
        return jnp.mean((output - target) ** 2)

    @jax.jit
    def descend(params, inputs, target):
        value, gradients = jax.value_and_grad(loss)(params, inputs, target)
        return jax.tree.map(lambda weight, slope: weight - learning_rate * slope, params, gradients), value

    for step in range(steps):
        params, value = descend(params, inputs, target)
        if step % 20 == 0 or step == steps - 1:
            print(f"step {step}: loss {value:.6f}")
    model.save(destination, params=params)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="the SavedModel")
    parser.add_argument("data", help="a checkpoint or safetensors file")
    parser.add_argument("destination", help="where the new SavedModel goes")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--learning-rate", type=float, default=0.05)
    fine_tune(**vars(parser.parse_args()))
