"""Times BoomerAMG and GAMG through PETSc, with a JSON line for each setting: mpirun -n N petsc_multigrid.py CASE

The clock starts with the matrix assembled.
GAMG gets the rigid-body modes of an elastic body, and BoomerAMG its block size.
"""

import json
import sys
from typing import Any

import numpy as np
from measuring import RUNS, Matrix, case_name, is_symmetric, least_ms, system_of
from petsc4py import PETSc

import spargo

BOOMERAMG = (
    "-pc_type hypre -pc_hypre_boomeramg_coarsen_type HMIS "
    "-pc_hypre_boomeramg_interp_type ext+i -pc_hypre_boomeramg_P_max 4"
)
SETTINGS = {
    "BoomerAMG": BOOMERAMG,
    "BoomerAMG, aggressive": f"{BOOMERAMG} -pc_hypre_boomeramg_agg_nl 1",
    "GAMG": "-pc_type gamg",
}


def spread(whole: Any, block_size: int) -> Any:
    """A vector of which each rank keeps its share."""
    vector = PETSc.Vec().createMPI(len(whole), block_size)
    vector.array = whole[slice(*vector.getOwnershipRange())]
    return vector


def measure(name: str, a: Matrix, b: Any, setting: str) -> dict[str, Any]:
    block_size = a.blocksize[0] if a.format == "bsr" else 1
    rhs, x = spread(b, block_size), spread(0 * b, block_size)
    own = a.tocsr()[slice(*rhs.getOwnershipRange())]
    matrix = PETSc.Mat().createAIJ((own.shape, own.shape), block_size, csr=(own.indptr, own.indices, own.data))
    if name.startswith("elasticity") and setting == "GAMG":
        points = spread(spargo.gallery.coordinates(name).ravel(), block_size)
        matrix.setNearNullSpace(PETSc.NullSpace().createRigidBody(points))

    PETSc.Options().clear()
    PETSc.Options().insertString(f"{SETTINGS[setting]} -ksp_norm_type unpreconditioned -ksp_rtol 1e-8 -ksp_max_it 500")
    method, wait = "cg" if is_symmetric(a) else "bcgs", PETSc.COMM_WORLD.barrier

    def run() -> tuple[float, float, int]:
        solver = PETSc.KSP().create()
        solver.setOperators(matrix)
        solver.setType(method)
        solver.setFromOptions()
        setup_ms = least_ms(solver.setUp, wait, runs=1)
        return setup_ms, least_ms(lambda: solver.solve(rhs, x), wait, runs=1), solver.getIterationNumber()

    setup_ms, solve_ms, iterations = np.min([run() for _ in range(RUNS)], axis=0)
    residual = (rhs - matrix @ x).norm() / rhs.norm()
    return {"setup_ms": setup_ms, "solve_ms": solve_ms, "iterations": iterations, "residual": residual}


if __name__ == "__main__":
    system = system_of(sys.argv[1])
    for chosen in SETTINGS:
        row = {"case": case_name(sys.argv[1]), "setting": chosen, **measure(sys.argv[1], *system, chosen)}
        PETSc.Sys.Print(json.dumps(row))
