"""LightGBM with a `Dataset`, which training constructs, and through scikit-learn's interface."""

# %%
import lightgbm as lgb
import numpy as np

rng = np.random.default_rng(0)
x = rng.normal(size=(300, 5))
y = x[:, 0] + rng.normal(size=300)
data = lgb.Dataset(x[:200], y[:200], free_raw_data=False)
held_out = data.create_valid(x[200:], y[200:])
options = {"bagging_fraction": 0.7, "bagging_freq": 1, "verbose": -1, "num_threads": 1, "seed": 1}
history = {}
regressor = lgb.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1)

# %% offload
booster = lgb.train(options, data, 5, [held_out], callbacks=[lgb.record_evaluation(history)])
regressor.fit(x, y)

# %%
print(">", booster.predict(x[:2]), history["valid_0"]["l2"][-1], regressor.predict(x[:2]))
print(">", booster.feature_importance(), data.num_data())

# %% release
# %% offload
booster = lgb.train(options, data, 5, [held_out], init_model=booster)

# %%
print(">", booster.num_trees(), booster.predict(x[:2]), booster.best_score["valid_0"]["l2"])
