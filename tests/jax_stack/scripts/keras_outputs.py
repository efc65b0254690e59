"""Keras with a CSV log and the best weights so far, which signals itself at a given batch."""
import os
import signal
import sys

import keras
import numpy as np


class Preempt(keras.callbacks.Callback):
    batches = 0

    def on_train_batch_end(self, batch, logs=None):
        self.batches += 1
        if os.environ.get("PREEMPT") == str(self.batches):
            signal.raise_signal(signal.SIGTERM)


keras.utils.set_random_seed(0)
x = np.random.normal(size=(48, 4)).astype("float32")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile(optimizer=keras.optimizers.SGD(0.1), loss="mse")
os.mkdir("out")
best = keras.callbacks.ModelCheckpoint("out/{epoch}.weights.h5", "loss", save_best_only=True, save_weights_only=True)
slower = keras.callbacks.LearningRateScheduler(lambda epoch: 0.1 / (1 + epoch))
callbacks = [Preempt(), slower, keras.callbacks.CSVLogger("out/log.csv"), best]
model.fit(x, x[:, :1], batch_size=16, epochs=int(sys.argv[1]), callbacks=callbacks, verbose=0)
model.load_weights("out/1.weights.h5")
with open("out/log.csv") as log:
    print(log.read(), sorted(os.listdir("out")), model.get_weights())
