from eqsat.targets.tensorflow.jit import splitting


def jit(fn, **o):
    return splitting(fn, o, [])
