"""skorch, and SciKeras on PyTorch, each in a grid search."""

# %%
import os

os.environ["KERAS_BACKEND"] = "torch"

import keras
import numpy as np
from scikeras.wrappers import KerasRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from skorch import NeuralNetRegressor
from torch import nn


class Net(nn.Module):
    def __init__(self, width=2):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(3, width), nn.Dropout(0.1), nn.Linear(width, 1))

    def forward(self, inputs):
        return self.layers(inputs)


def build(width):
    layers = [keras.layers.Dense(width), keras.layers.Dropout(0.1), keras.layers.Dense(1)]
    return keras.Sequential([keras.Input((3,)), *layers])


keras.utils.set_random_seed(0)
x = np.random.rand(12, 3).astype("float32")
y = x.sum(1, keepdims=True)
net = NeuralNetRegressor(Net, max_epochs=2, train_split=None, verbose=0)
wrapped = KerasRegressor(build, width=2, loss="mse", optimizer="adam", epochs=2, verbose=0)
options = {"cv": 2, "scoring": "neg_mean_squared_error", "error_score": "raise"}
searches = [
    GridSearchCV(net, {"module__width": [2, 4]}, **options),
    GridSearchCV(wrapped, {"width": [2, 4]}, **options),
]
scaled = make_pipeline(StandardScaler()).fit_transform(x)

# %% offload
for search in searches:
    search.fit(scaled, y)

# %%
best = [search.best_estimator_ for search in searches]
for search in searches:
    print(">", search.best_params_, search.cv_results_["mean_test_score"].round(4))
    print(">", search.predict(scaled[:2]).ravel().round(4))

# %% release
# %% offload
for estimator in best:
    estimator.partial_fit(scaled, y)

# %%
print(">", [search.predict(scaled[:2]).ravel().round(4) for search in searches])
print(">", len(best[0].history), np.round(best[1].history_["loss"], 4))
