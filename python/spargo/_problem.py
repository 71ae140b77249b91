"""The constrained form of Vecchia estimation, for an optimiser."""

from typing import Literal

from . import _native
from ._arrays import Array, Unpicklable, given, real_type
from ._compiler import methods_never_compiled
from ._vecchia import Vecchia, analyze_pattern


@methods_never_compiled
class VecchiaProblem(Unpicklable):
    """``minimise −M Σ z_j + ½ Σ w_jᵀ B_j w_j`` subject to ``exp(z_j) − d_j = 0`` and the bounds on each ``d_j``.

    The ``n`` variables are T's values w in compressed columns, of which the d are its diagonal, and then a z for each
    site. :class:`Vecchia` solves this in closed form; subclass this to add terms of your own. The methods have
    cyipopt's names, and the arguments are those of :class:`Vecchia`. A result is of x's kind, or else the samples'.

    >>> samples = np.random.default_rng(0).standard_normal((30, 4))
    >>> p = spargo.VecchiaProblem(samples, np.tri(4), lam=0)
    >>> p.n, p.m, p.gradient(p.x0).shape
    (14, 4, (14,))
    >>> x, info = cyipopt.Problem(p.n, p.m, p, p.lb, p.ub, p.cl, p.cu).solve(p.x0)  # doctest: +SKIP
    >>> T = p.model(x).factor_  # doctest: +SKIP

    Attributes:
        n, m: The numbers of variables and of constraints.
        lam: The λ in the blocks.
    """

    def __init__(
        self,
        samples: Array,
        pattern: Array,
        *,
        lam: float | Literal["auto"] = "auto",
        center: bool = True,
        min_diagonal: float | Array = None,
        max_diagonal: float | Array = None,
        device: object = None,
    ) -> None:
        X = given(samples, "the array of samples")
        self._estimator = Vecchia(
            lam=lam, center=center, min_diagonal=min_diagonal, max_diagonal=max_diagonal, device=device
        )
        samples, analysis = X.view(real_type(X), "A"), analyze_pattern(pattern)
        self._problem = _native.Problem(samples, analysis, self._estimator._settings(X, []))
        self._home = X.home
        self.n, self.m, self.lam = self._problem.figures

    @property
    def x0(self) -> Array:
        """The start: T = I and z = 0."""
        return self._home.adopt(self._problem.start(self._home.place()))

    @property
    def lb(self) -> Array:
        """The variables' lower bounds."""
        return self._home.adopt(self._problem.bounds(self._home.place())[0])

    @property
    def ub(self) -> Array:
        """Their upper bounds."""
        return self._home.adopt(self._problem.bounds(self._home.place())[1])

    @property
    def cl(self) -> Array:
        """The constraints' bounds, which are zeros."""
        return self._home.adopt(self._problem.zero_constraints(self._home.place()))

    cu = cl

    def objective(self, x: Array) -> float:
        """The objective f."""
        return self._problem.objective(_view(x, "x"))

    def gradient(self, x: Array) -> Array:
        """Its gradient."""
        return _like(x, self._problem.gradient(_view(x, "x")))

    def constraints(self, x: Array) -> Array:
        """``c = exp(z) − d``."""
        return _like(x, self._problem.constraints(_view(x, "x")))

    def jacobianstructure(self) -> tuple[Array, Array]:
        """The rows and the columns of the Jacobian's entries."""
        rows, columns = self._problem.jacobian_structure(self._home.place())
        return self._home.adopt(rows), self._home.adopt(columns)

    def jacobian(self, x: Array) -> Array:
        """Their values."""
        return _like(x, self._problem.jacobian(_view(x, "x")))

    def jacobian_product(self, x: Array, v: Array) -> Array:
        """``J v``."""
        return _like(x, self._problem.jacobian_product(_view(x, "x"), _view(v, "v")))

    def jacobian_transpose_product(self, x: Array, lagrange: Array) -> Array:
        """``Jᵀ lagrange``."""
        return _like(x, self._problem.jacobian_transpose_product(_view(x, "x"), _view(lagrange, "lagrange")))

    def hessianstructure(self) -> tuple[Array, Array]:
        """The rows and the columns of the entries in the lower triangle of the Lagrangian's Hessian."""
        rows, columns = self._problem.hessian_structure(self._home.place())
        return self._home.adopt(rows), self._home.adopt(columns)

    def hessian(self, x: Array, lagrange: Array, obj_factor: float) -> Array:
        """Their values, for the Lagrangian ``obj_factor f + lagrangeᵀ c``."""
        return _like(x, self._problem.hessian(_view(x, "x"), _view(lagrange, "lagrange"), obj_factor))

    def hessian_product(self, x: Array, lagrange: Array, obj_factor: float, v: Array) -> Array:
        """That Hessian, times v."""
        product = self._problem.hessian_product(_view(x, "x"), _view(lagrange, "lagrange"), obj_factor, _view(v, "v"))
        return _like(x, product)

    def model(self, x: Array) -> Vecchia:
        """The fitted model whose T is in x."""
        return Vecchia(**self._estimator.get_params())._holding(self._problem.model(_view(x, "x")), self._home)


def _view(x: Array, name: str) -> _native.Array:
    return given(x, name).view("float64")


def _like(x: Array, result: _native.Array) -> Array:
    return given(x, "x").home.adopt(result)
