from eqsat.partition.cost import CostModel

CPU = CostModel(round_trip=20, one_way=20, tensor=1, packed=2, max_held_bytes=2**26)


def calibrate(): ...
