"""Flax with Optax, in double precision."""

# %%
import jax
import jax.numpy as jnp
import optax
from flax import nnx

jax.config.update("jax_enable_x64", True)


class Net(nnx.Module):
    def __init__(self, rngs):
        self.first = nnx.Linear(4, 8, rngs=rngs, param_dtype=jnp.float64)
        self.dropout = nnx.Dropout(0.2, rngs=rngs)
        self.last = nnx.Linear(8, 1, rngs=rngs, param_dtype=jnp.float64)

    def __call__(self, inputs):
        return self.last(self.dropout(nnx.relu(self.first(inputs))))


@nnx.jit
def step(model, optimizer, inputs, targets):
    loss, grads = nnx.value_and_grad(lambda m: jnp.mean((m(inputs) - targets) ** 2))(model)
    optimizer.update(model, grads)
    return loss


x = jax.random.normal(jax.random.key(0), (16, 4))
y, near_one = x.sum(1, keepdims=True), jnp.array([1 + 1e-12])
model = Net(nnx.Rngs(0))
first = model.first
optimizer = nnx.Optimizer(model, optax.adam(optax.linear_schedule(0.1, 0.01, 6)), wrt=nnx.Param)

# %% offload
losses = [float(step(model, optimizer, x, y)) for _ in range(3)]
print(">", near_one - 1, near_one.dtype)

# %%
print(">", [round(each, 9) for each in losses], first is model.first, first.bias[...].dtype)
print(">", round(float(model(x).sum()), 9))

# %% release
# %% offload
losses += [float(step(model, optimizer, x, y)) for _ in range(3)]

# %%
print(">", [round(each, 9) for each in losses], int(optimizer.step[...]))
