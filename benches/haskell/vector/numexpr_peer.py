"""Answers each line "FORMULA TYPE COUNT" with numexpr's nanoseconds on one thread, or with 0 if it lacks the case."""
import sys
import timeit

import numexpr
import numpy

FORMULAS = {
    "linear": "a * x + b * y - z",
    "cubic": "((a * x + b) * x + a) * x + b",
    "choice": "where(x < y, x + z, y - z)",
    "blend": "x + (y - x) * z",
    "distance": "sum((x - y) ** 2)",
    "norm": "sqrt(x * x + y * y) / (z + a)",
    "logistic": "y / (1 + exp(z - x))",
}
TYPES = {"Int32": numpy.int32, "Int64": numpy.int64, "Float": numpy.float32, "Double": numpy.float64}

numexpr.set_num_threads(1)
for line in sys.stdin:
    name, element, count = line.split()
    seconds = 0
    if name in FORMULAS and element in TYPES:
        x, y, z = numpy.random.default_rng(1).integers(0, 16, (3, int(count))).astype(TYPES[element])
        values = {"x": x, "y": y, "z": z, "a": TYPES[element](3), "b": TYPES[element](5)}
        out = numexpr.evaluate(FORMULAS[name], values)
        into = {"out": out} if out.ndim else {}
        calls = 1 + 2_000_000 // int(count)
        seconds = min(timeit.repeat(lambda: numexpr.evaluate(FORMULAS[name], values, **into), number=calls, repeat=3)) / calls
    print(seconds * 1e9, flush=True)
