"""Keras as written for a GPU: TensorFlow's back end, float16, and callbacks that keep state."""
import os

os.environ["KERAS_BACKEND"] = "tensorflow"

import keras
import numpy as np

keras.mixed_precision.set_global_policy("mixed_float16")
x = np.random.normal(size=(80, 4)).astype("float32")
y = (x[:, 0] > x[:, 1]).astype("float32")
model = keras.Sequential(
    [
        keras.Input((4,)),
        keras.layers.Dense(8, activation="relu"),
        keras.layers.Dropout(0.2),
        keras.layers.Dense(1, activation="sigmoid", dtype="float32"),
    ]
)
model.compile(optimizer=keras.optimizers.Adam(0.01), loss="binary_crossentropy")
slow_down = keras.callbacks.ReduceLROnPlateau(patience=2, min_delta=1.0)
history = model.fit(
    x, y, batch_size=16, epochs=5, validation_split=0.2, callbacks=[slow_down], verbose=0
)
print(history.epoch, history.history, model.predict(x[:2], verbose=0).tolist())
