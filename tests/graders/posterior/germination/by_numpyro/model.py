import arviz as az
import jax
import numpy as np
import numpyro
from numpyro import distributions as dist
from numpyro.infer import MCMC, NUTS

_, extract, seeds, germinated = np.loadtxt("data/plates.csv", int, delimiter=",", skiprows=1).T


def model():
    baseline = numpyro.sample("baseline", dist.Normal(0, 2.5))
    effect = numpyro.sample("extract_effect", dist.Normal(0, 2.5))
    plate_sd = numpyro.sample("plate_sd", dist.Exponential(1))
    plate = numpyro.sample("plate", dist.Normal(baseline + effect * extract, plate_sd))
    numpyro.sample("germinated", dist.Binomial(seeds, logits=plate), obs=germinated)


mcmc = MCMC(NUTS(model), num_warmup=500, num_samples=300, num_chains=2, chain_method="vectorized")
mcmc.run(jax.random.key(1))
az.from_numpyro(mcmc).to_netcdf("results.nc")
