import numpy as np
import nutpie
import pymc as pm

y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


def build(values, errors):
    with pm.Model() as model:
        centre = pm.Normal("centre", 0, 1.5)
        log_spread = pm.Normal("log_spread", -1, 0.8)
        raw = pm.Normal("raw", shape=8)
        effect = centre + pm.math.exp(log_spread) * raw
        points = pm.Deterministic("school_effect", 10 * effect[np.argsort(order)])
        pm.Deterministic("overall_effect", 10 * centre)
        pm.Deterministic("effect_spread", points.std(ddof=1))
        pm.Normal("seen", effect, tau=errors**-2, observed=values)
    return model


if __name__ == "__main__":
    order = np.argsort(y)
    compiled = nutpie.compile_pymc_model(build(y[order] / 10, se[order] / 10))
    trace = nutpie.sample(
        compiled, draws=500, chains=4, seed=1, target_accept=0.97, progress_bar=False
    )
    trace.to_netcdf("results.nc")
