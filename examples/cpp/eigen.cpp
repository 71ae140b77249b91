// Convection and diffusion on a square, solved by Eigen's BiCGSTAB with spargo's multigrid, and by spargo's direct
// solver.

#include "spargo_eigen.hpp"

#include <Eigen/IterativeLinearSolvers>
#include <cstdlib>
#include <iostream>
#include <vector>

namespace {

// Upwind differences, with the wind along the first axis.
spargo::SparseMatrix convection_diffusion(int side, double wind) {
    std::vector<Eigen::Triplet<double>> entries;
    for (int i = 0; i < side * side; i++) {
        entries.emplace_back(i, i, 4 + wind);
        if (i % side > 0) entries.emplace_back(i, i - 1, -1 - wind);
        if (i % side + 1 < side) entries.emplace_back(i, i + 1, -1);
        if (i / side > 0) entries.emplace_back(i, i - side, -1);
        if (i / side + 1 < side) entries.emplace_back(i, i + side, -1);
    }
    spargo::SparseMatrix a(side * side, side * side);
    a.setFromTriplets(entries.begin(), entries.end());
    return a;
}

bool both_solvers_find_the_solution() {
    const spargo::SparseMatrix a = convection_diffusion(100, 0.5);
    const Eigen::MatrixXd solutions = Eigen::MatrixXd::Random(a.rows(), 3);
    const Eigen::MatrixXd b = a * solutions;

    Eigen::BiCGSTAB<spargo::SparseMatrix, spargo::Preconditioner> iterative;
    iterative.preconditioner().setOptions("preconditioner=amg");
    iterative.setTolerance(1e-12).compute(a);
    const Eigen::VectorXd x = iterative.solve(b.col(0));
    const double iterative_error = (x - solutions.col(0)).lpNorm<Eigen::Infinity>();
    std::cout << "BiCGSTAB: " << iterative.iterations() << " iterations, error " << iterative_error << '\n';

    spargo::DirectSolver direct;
    direct.compute(a);
    const double direct_error = (direct.solve(b) - solutions).lpNorm<Eigen::Infinity>();
    // New values on the same pattern need no new analysis.
    direct.factorize(spargo::SparseMatrix(2 * a));
    const double second_error = (2 * direct.solve(b) - solutions).lpNorm<Eigen::Infinity>();
    std::cout << "direct: errors " << direct_error << " and " << second_error << '\n';

    return iterative.iterations() < 20 && iterative_error < 1e-8 && direct_error < 1e-11 && second_error < 1e-11;
}

} // namespace

int main() {
    try {
        return both_solvers_find_the_solution() ? EXIT_SUCCESS : EXIT_FAILURE;
    } catch (const std::exception &error) {
        std::cerr << error.what() << '\n';
        return EXIT_FAILURE;
    }
}
