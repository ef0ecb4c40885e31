"""Pyro, which keeps what it learns in a store of its own."""

# %%
import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Trace_ELBO

pyro.set_rng_seed(0)
data = torch.randn(20) + 3


def model():
    mu = pyro.sample("mu", dist.Normal(0.0, 10.0))
    with pyro.plate("d", 20):
        pyro.sample("obs", dist.Normal(mu, 1.0), obs=data)


def guide():
    pyro.sample("mu", dist.Normal(pyro.param("loc", torch.tensor(0.0)), 0.1))


svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.1}), Trace_ELBO())
# %% offload
losses = [svi.step() for _ in range(10)]
# %%
print(">", losses[-1])
print(">", pyro.param("loc", torch.tensor(0.0)).item())
# %% release
# %% offload
losses += [svi.step() for _ in range(10)]
# %%
print(">", losses[-1], pyro.param("loc", torch.tensor(0.0)).item())
