"""python examples/saved_model.py exported && parsrecon attack image.h5 -m exported"""

import sys

import tensorflow as tf
from tensorflow_model import build

signature = [tf.TensorSpec((1, 1, None, None), dtype) for dtype in (tf.complex64, tf.float32)]
module = tf.Module()
module.__call__ = tf.function(build(), input_signature=signature)
tf.saved_model.save(module, sys.argv[1])
