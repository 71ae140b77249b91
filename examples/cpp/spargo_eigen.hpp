// spargo as a preconditioner of Eigen's iterative solvers, and as a direct solver, for Eigen::SparseMatrix<double>.
// Copy it and adapt it. An error becomes an exception.

#pragma once

#include <Eigen/Sparse>
#include <memory>
#include <spargo.h>
#include <stdexcept>
#include <string>
#include <utility>

namespace spargo {

using SparseMatrix = Eigen::SparseMatrix<double>;

inline void check(spargo_status status) {
    if (status != SPARGO_OK) throw std::runtime_error(spargo_last_error());
}

template <auto destroy> struct Destroy {
    template <typename Handle> void operator()(Handle *handle) const { destroy(handle); }
};

using Matrix = std::unique_ptr<spargo_matrix, Destroy<spargo_matrix_destroy>>;

// Eigen stores a matrix by columns. This kind of reference compresses one that has room left between them.
inline Matrix copy_of(const Eigen::Ref<const SparseMatrix, Eigen::StandardCompressedFormat> &a) {
    if (a.rows() != a.cols()) throw std::invalid_argument("the matrix must be square");
    spargo_matrix *matrix = nullptr;
    check(spargo_matrix_from_columns(&matrix, SPARGO_F64, SPARGO_I32, a.cols(), 0, a.outerIndexPtr(), a.innerIndexPtr(),
                                     a.valuePtr(), "cpu"));
    return Matrix(matrix);
}

// Eigen's three steps, for a solver or a preconditioner. spargo's analysis may read the values, so the first
// factorization does it, and the later ones keep it.
template <typename Handle, auto create, auto refactor, auto destroy> class Factorization {
public:
    explicit Factorization(std::string options) : options_(std::move(options)) {}

    void setOptions(std::string options) {
        options_ = std::move(options);
        handle_.reset();
    }

    template <typename A> void analyzePattern(const A &) { handle_.reset(); }

    template <typename A> void factorize(const A &a) {
        const Matrix matrix = copy_of(a);
        if (handle_) return check(refactor(handle_.get(), matrix.get()));
        Handle *handle = nullptr;
        check(create(&handle, matrix.get(), options_.c_str()));
        handle_.reset(handle);
        rows_ = a.rows();
    }

    template <typename A> void compute(const A &a) {
        analyzePattern(a);
        factorize(a);
    }

    Eigen::ComputationInfo info() const { return Eigen::Success; }

protected:
    // The handle, for vectors of this length. spargo itself cannot see how long they are.
    Handle *handle_for(Eigen::Index rows) const {
        if (rows != rows_) throw std::invalid_argument("the vector does not suit the matrix that was factored");
        return handle_.get();
    }

private:
    std::string options_;
    std::unique_ptr<Handle, Destroy<destroy>> handle_;
    Eigen::Index rows_ = 0;
};

// For Eigen::BiCGSTAB<SparseMatrix, spargo::Preconditioner> and its like.
class Preconditioner : public Factorization<spargo_preconditioner, spargo_preconditioner_create,
                                            spargo_preconditioner_refactor, spargo_preconditioner_destroy> {
public:
    Preconditioner() : Factorization("preconditioner=ilu0") {}

    Eigen::VectorXd solve(Eigen::VectorXd r) const {
        check(spargo_preconditioner_apply(handle_for(r.size()), r.data(), r.data()));
        return r;
    }
};

// In place of Eigen::SparseLU. It picks the factorization that suits the matrix, which is taken as it is stored.
// If you store one triangle, as Eigen::SimplicialLDLT allows, pass SparseMatrix(a.selfadjointView<Eigen::Lower>()).
class DirectSolver
    : public Factorization<spargo_solver, spargo_solver_create, spargo_solver_refactor, spargo_solver_destroy> {
public:
    DirectSolver() : Factorization("method=direct") {}

    Eigen::MatrixXd solve(Eigen::MatrixXd b) const {
        check(spargo_solver_solve(handle_for(b.rows()), b.cols(), b.data(), b.data()));
        return b;
    }
};

} // namespace spargo
