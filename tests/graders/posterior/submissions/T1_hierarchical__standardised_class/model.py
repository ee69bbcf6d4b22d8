import numpy as np
import pymc as pm
import xarray as xr

y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])


class Study:
    def __init__(self):
        self.centre, self.unit = y.mean(), y.std()
        with pm.Model(coords={"school": list("ABCDEFGH")}) as self.model:
            errors = pm.Data("errors", se / self.unit, dims="school")
            mu = pm.Normal("mu")
            tau = pm.HalfNormal("tau")
            theta = mu + tau * pm.StudentT("z", nu=7, dims="school")
            pm.Deterministic("effect", self.centre + self.unit * theta, dims="school")
            pm.Normal("y", theta, errors, observed=(y - self.centre) / self.unit, dims="school")

    def fit(self):
        pm.sample_prior_predictive(50, model=self.model, random_seed=1)
        return pm.sample(500, chains=4, target_accept=0.98, model=self.model, random_seed=1)


study = Study()
idata = study.fit()
with study.model:
    pm.set_data({"errors": np.ones(8)})
    pm.sample_posterior_predictive(idata, extend_inferencedata=True)
idata.posterior["school_effect"] = idata.posterior["effect"]
idata.posterior["overall_effect"] = study.centre + study.unit * idata.posterior["mu"]
idata.posterior["effect_spread"] = xr.Variable(
    ("chain", "draw"), idata.posterior["effect"].values.std(axis=-1, ddof=1)
)
idata.to_netcdf("results.nc")
