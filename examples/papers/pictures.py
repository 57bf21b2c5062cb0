"""The small labelled pictures of the thesis's side experiments."""

import numpy as np

Labelled = tuple[np.ndarray, np.ndarray]


def load_pictures(name: str) -> tuple[Labelled, Labelled]:
    """Training and test sets: (picture, row, column, channel) from 0 to 1, and their labels.

    `cifar10` and `mnist` are downloaded by Keras. `digits` comes with scikit-learn.
    """
    if name == "digits":
        from sklearn.datasets import load_digits

        digits = load_digits()
        images, labels, top = digits.images, digits.target, 16
        sets = (images[:1200], labels[:1200]), (images[1200:], labels[1200:])
    else:
        import keras

        sets, top = getattr(keras.datasets, name).load_data(), 255
    training, test = (
        (np.float32(images / top).reshape(*images.shape[:3], -1), labels.ravel())
        for images, labels in sets
    )
    return training, test
