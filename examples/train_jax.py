"""A JAX and Optax loop that resumes from a bucket, and keeps its best step.

python examples/train_jax.py gs://my-bucket/run [STEPS]
"""

import functools
import sys

import jax
import jax.numpy as jnp
import optax

import tensorferry as ferry

SAVE_EVERY = 50
optimizer = optax.adam(0.01)


def initial_state():
    key, first, second = jax.random.split(jax.random.key(0), 3)
    params = {"hidden": jax.random.normal(first, (4, 32)) / 2, "out": jax.random.normal(second, (32,)) / 6}
    return {"params": params, "optimizer": optimizer.init(params), "key": key}


def loss_of(params, x):
    return jnp.mean((jnp.tanh(x @ params["hidden"]) @ params["out"] - jnp.sin(x).sum(1)) ** 2)


@functools.partial(jax.jit, donate_argnums=0)  # A background save has its own copy, so donating is safe.
def train_step(state):
    key, batch_key = jax.random.split(state["key"])
    loss, gradients = jax.value_and_grad(loss_of)(state["params"], jax.random.normal(batch_key, (64, 4)))
    updates, moments = optimizer.update(gradients, state["optimizer"])
    return {"params": optax.apply_updates(state["params"], updates), "optimizer": moments, "key": key}, loss


def train(folder, steps):
    state, done = initial_state(), 0
    with ferry.CheckpointManager(folder, keep=2, minimize="loss") as run:
        if resumed := run.restore(like=state):
            state, done = resumed.state, resumed.step
        print(f"starting after step {done}")

        for step in range(done + 1, steps + 1):
            state, loss = train_step(state)
            if step % SAVE_EVERY == 0 or step == steps:
                run.save(step, state, metadata={"loss": loss}, wait=False)
                print(f"step {step}: loss {loss:.4f}")
    print(f"the best step is {run.best_step()}")


if __name__ == "__main__":
    train(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 200)
