import bambi as bmb
import pandas as pd

plates = pd.read_csv("data/plates.csv")
model = bmb.Model("p(germinated, seeds) ~ extract + (1|plate)", plates, family="binomial")
idata = model.fit(300, chains=2, cores=1, target_accept=0.9, random_seed=1)
idata.posterior["extract_effect"] = idata.posterior["extract"]
idata.posterior["plate_sd"] = idata.posterior["1|plate_sigma"]
idata.to_netcdf("results.nc")
