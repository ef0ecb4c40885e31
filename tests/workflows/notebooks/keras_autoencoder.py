"""Keras on JAX: a model that shares its layers, and a layer and a loss of the notebook's."""

# %%
import os

os.environ["KERAS_BACKEND"] = "jax"

import keras
import numpy as np


@keras.saving.register_keras_serializable()
class Scale(keras.layers.Layer):
    def build(self, shape):
        self.factor = self.add_weight(shape=(shape[-1],), initializer="ones")

    def call(self, inputs):
        return inputs * self.factor


def fourth_power(expected, found):
    return keras.ops.mean((expected - found) ** 4, axis=-1)


keras.utils.set_random_seed(0)
keras.config.set_epsilon(1e-5)
x = np.random.rand(16, 4).astype("float32")
inputs = keras.Input((4,))
encoder = keras.Model(inputs, Scale()(keras.layers.Dense(2)(inputs)))
autoencoder = keras.Sequential([encoder, keras.layers.Dropout(0.3), keras.layers.Dense(4)])
autoencoder.compile(keras.optimizers.AdamW(0.05), fourth_power, metrics=["mae"])
slower = keras.callbacks.ReduceLROnPlateau("loss", patience=0, min_delta=9)

# %% offload
history = autoencoder.fit(x, x, epochs=2, batch_size=8, callbacks=[slower], verbose=0)
print(">", keras.config.epsilon(), np.round(keras.random.normal((2,)), 4))
keras.mixed_precision.set_global_policy("mixed_float16")

# %%
import matplotlib.pyplot as plt

plt.plot(history.history["loss"])
print(">", np.round(history.history["loss"], 5), encoder is autoencoder.layers[0])
print(">", np.round(encoder(x[:1]), 4), np.round(autoencoder.evaluate(x, x, verbose=0), 5))
print(">", (extra := keras.layers.Dense(1)).name, extra.compute_dtype)
print(">", np.round(keras.random.normal((2,)), 4))

# %% release
# %% offload
history = autoencoder.fit(x, x, epochs=2, batch_size=8, callbacks=[slower], verbose=0)
encoder.save("encoder.keras")
print(">", np.round(keras.saving.load_model("encoder.keras")(x[:1]), 4))
print(">", keras.layers.Dense(1).compute_dtype)

# %%
print(">", np.round(history.history["loss"], 5), history.history["learning_rate"])
print(">", np.round(encoder(x[:1]), 4), int(autoencoder.optimizer.iterations))
