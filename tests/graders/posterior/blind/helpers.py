"""Independence Metropolis for a small PyMC model, with a Student-t proposal fitted at the mode."""

import arviz as az
import numpy as np
import pytensor
import xarray as xr
from pytensor.compile.mode import Mode
from scipy import optimize, special, stats


def sample(model, draws=1200, chains=2, seed=11):
    rng = np.random.default_rng(seed)
    mode = Mode(linker="py", optimizer="fast_compile")
    with pytensor.config.change_flags(mode=mode):
        start = model.initial_point()
    values = model.value_vars
    kept = model.free_RVs + model.deterministics
    density = pytensor.function(values, model.logp(), mode=mode, on_unused_input="ignore")
    natural = pytensor.function(
        values, model.replace_rvs_by_values(kept), mode=mode, on_unused_input="ignore"
    )
    first = [start[v.name] for v in values]
    ends = np.cumsum([a.size for a in first])

    def unpack(q):
        return [q[e - a.size : e].reshape(a.shape) for a, e in zip(first, ends, strict=False)]

    def logp(q):
        with np.errstate(all="ignore"):
            value = float(density(*unpack(q)))
        return value if np.isfinite(value) else -1e12

    def cost(q):
        return -logp(q)

    peak = optimize.minimize(cost, np.concatenate([a.ravel() for a in first]), method="L-BFGS-B").x
    h = 1e-3 * np.eye(len(peak))
    H = (
        np.array(
            [
                [cost(peak + a + b) - cost(peak + a) - cost(peak + b) + cost(peak) for a in h]
                for b in h
            ]
        )
        / 1e-6
    )
    proposal = stats.multivariate_t(peak, 1.2 * np.linalg.inv(H), df=5, seed=rng)
    pilot = proposal.rvs(500)
    w = special.softmax(np.array([logp(q) for q in pilot]) - proposal.logpdf(pilot))
    proposal = stats.multivariate_t(w @ pilot, np.cov(pilot.T, aweights=w), df=6, seed=rng)

    rows, accepted = [], []
    for _ in range(chains):
        points = proposal.rvs(draws + 50)
        current = -np.inf
        for i, (q, lq) in enumerate(zip(points, proposal.logpdf(points), strict=False)):
            weight = logp(q) - lq
            move = np.log(rng.random()) < weight - current
            if move:
                current, row = weight, [np.array(v) for v in natural(*unpack(q))]
            if i >= 50:
                rows.append(row)
                accepted.append(move)
    posterior = {
        v.name: np.array([r[i] for r in rows]).reshape((chains, draws, *rows[0][i].shape))
        for i, v in enumerate(kept)
    }
    idata = az.from_dict(
        {
            "posterior": posterior,
            "sample_stats": {
                "diverging": np.zeros((chains, draws), bool),
                "accepted": np.reshape(accepted, (chains, draws)),
            },
        }
    )
    if model.observed_RVs:
        seen = {
            v.name: np.atleast_1d(model.rvs_to_values[v].eval(mode=mode))
            for v in model.observed_RVs
        }
        idata["observed_data"] = xr.Dataset({k: ([f"{k}_dim_0"], v) for k, v in seen.items()})
    return idata
