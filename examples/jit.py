"""A training step with a print and a check, compiled by XLA. `make jit` runs it."""

import tensorflow as tf

import eqsat.tensorflow

w = tf.Variable(tf.eye(4))


def step(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(tf.tanh(x @ w)))
    gradient = tf.debugging.check_numerics(tape.gradient(loss, w), "gradient")
    tf.print("loss", loss)
    w.assign_sub(0.5 * gradient / (1 + tf.norm(gradient)))


x, compiled = tf.ones([8, 4]), eqsat.tensorflow.jit(step)
for _ in range(3):
    compiled(x)
print(eqsat.tensorflow.report(step, x))
