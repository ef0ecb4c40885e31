"""Flax's Linen, with a train state that also has the statistics of its batch norm."""

# %%
from typing import Any

import jax
import jax.numpy as jnp
import optax
from flax import linen, serialization, struct
from flax.training import train_state


class Net(linen.Module):
    @linen.compact
    def __call__(self, inputs, *, train):
        hidden = linen.BatchNorm(use_running_average=not train)(linen.Dense(8)(inputs))
        return linen.Dense(1)(linen.relu(hidden))


class TrainState(train_state.TrainState):
    batch_stats: Any


@struct.dataclass
class Batch:
    inputs: jax.Array
    targets: jax.Array


@jax.jit
def step(state, batch):
    def loss_of(params):
        variables = {"params": params, "batch_stats": state.batch_stats}
        outputs, new = state.apply_fn(variables, batch.inputs, train=True, mutable="batch_stats")
        return jnp.mean((outputs - batch.targets) ** 2), new

    (loss, new), grads = jax.value_and_grad(loss_of, has_aux=True)(state.params)
    return state.apply_gradients(grads=grads, **new), loss


x = jax.random.normal(jax.random.key(0), (16, 4))
batch, net, losses = Batch(x, x.sum(1, keepdims=True)), Net(), []
first = net.init(jax.random.key(1), x, train=False)
state = TrainState.create(apply_fn=net.apply, tx=optax.adam(0.1), **first)

# %% offload
for _ in range(3):
    state, loss = step(state, batch)
    losses.append(round(float(loss), 6))

# %%
print(">", losses, len(jax.tree.leaves(state)))
print(">", len(saved := serialization.to_bytes(state)))

# %% release
# %% offload
state, loss = step(serialization.from_bytes(state, saved), batch)

# %%
print(
    ">", round(float(loss), 6), int(state.step), state.batch_stats["BatchNorm_0"]["mean"].round(5)
)
