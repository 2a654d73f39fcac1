"""Run mdpsolver for `reference_solvers.py` under Python 3.14, the latest that it has a build for.

The first line of standard input is the model, as JSON. Each further line holds the arguments of
`solve`, and is answered by a line with the elapsed seconds and the values.
"""

import json
import sys
import time

import mdpsolver

model_arguments = json.loads(sys.stdin.readline())
for request in sys.stdin:
    model = mdpsolver.model()  # a reused model would start from its previous solution
    model.mdp(**model_arguments)
    start_time = time.perf_counter()
    model.solve(**json.loads(request))
    seconds = time.perf_counter() - start_time
    print(json.dumps([seconds, model.getValueVector()]), flush=True)
