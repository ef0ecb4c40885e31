"""XGBoost, with a DMatrix from the set-up."""

# %%
import numpy as np
import pandas as pd
import xgboost as xgb

rng = np.random.default_rng(0)
frame = pd.DataFrame({"size": rng.random(80), "kind": pd.Categorical(rng.choice([*"abc"], 80))})
frame.loc[::9, "size"] = np.nan
label = frame["size"].fillna(0) + (frame["kind"] == "b")
training = xgb.DMatrix(frame[:60], label[:60], weight=rng.random(60), enable_categorical=True)
params, scores = {"max_depth": 2, "subsample": 0.8, "colsample_bynode": 0.5, "nthread": 1}, {}

# %% offload
testing = xgb.DMatrix(frame[60:], label[60:], enable_categorical=True)
booster = xgb.train(params, training, 3, evals=[(testing, "test")], evals_result=scores)

# %%
xgb.plot_importance(booster)
print("\n>", np.round(scores["test"]["rmse"], 5), booster.predict(testing)[:3].round(5))
training.set_weight(np.ones(60))

# %% release
# %% offload
booster = xgb.train(params, training, 3, xgb_model=booster)
model = xgb.XGBRegressor(n_estimators=3, enable_categorical=True, n_jobs=1).fit(frame, label)

# %%
print(">", booster.num_boosted_rounds(), booster.predict(testing)[:3].round(5))
print(">", booster.get_score(), model.predict(frame[:3]).round(5))
