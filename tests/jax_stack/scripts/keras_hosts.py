"""Keras on several hosts, with a layer that is split over all their devices."""
import os
import signal

import jax
import keras
import numpy as np


class Preempt(keras.callbacks.Callback):
    batches = 0

    def on_train_batch_end(self, batch, logs=None):
        self.batches += 1
        if os.environ.get("PREEMPT") == f"{jax.process_index()} {self.batches}":
            signal.raise_signal(signal.SIGTERM)


mesh = keras.distribution.DeviceMesh((4,), ["batch"], keras.distribution.list_devices())
layouts = keras.distribution.LayoutMap(mesh)
layouts[".*hidden/kernel"] = (None, "batch")
keras.distribution.set_distribution(keras.distribution.ModelParallel(layout_map=layouts, auto_shard_dataset=False))
keras.utils.set_random_seed(0)
x = np.random.default_rng(jax.process_index()).normal(size=(32, 4)).astype("float32")
layers = [keras.layers.Dense(8, name="hidden"), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
model = keras.Sequential([keras.Input((4,)), *layers])
model.compile(optimizer=keras.optimizers.Adam(0.01), loss="mse")
history = model.fit(x, x[:, :1], batch_size=8, epochs=3, callbacks=[Preempt()], verbose=0)
kernel = layers[0].kernel.value
print("result", history.history, kernel.is_fully_addressable, [s.data.tolist() for s in kernel.addressable_shards])
