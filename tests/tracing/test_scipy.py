"""SciPy and NumPy calls, against themselves and against differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import fft, integrate, interpolate, linalg, ndimage, optimize, signal, special, stats

import fitgraph as fg
from fitgraph.tracing.scipy import dispatch, distributions

RNG = np.random.default_rng(0)
X, P = np.linspace(0.13, 2.7, 14), np.array([0.7, 1.3])
Y, M = np.sin(3 * X), RNG.normal(size=(14, 14))
K = M @ M.T + 5 * np.eye(14)
SPLINES = interpolate.UnivariateSpline(X, Y, s=0.1, ext=3), interpolate.PchipInterpolator(X, Y), np.poly1d([1, 2, 3])


def matrix(p):
    return K + np.exp(-p[0] * (X[:, None] - X) ** 2) * p[1]


def wide(p):
    return (M + np.sin(p[0] * M.T) * p[1])[:5, :3]


def twisted(p):
    return wide(p) + 1j * p[0] * M[5:10, :3]


def hermitian(p, size=3):
    return (matrix(p) + 0.2j * p[0] * (M - M.T))[:size, :size]


def parts(z):
    return np.concatenate([np.ravel(np.real(z)), np.ravel(np.imag(z))])


def assembled(p):
    total, blocks = np.ones((6, 6)), np.sin(p[0] * X[:4])[:, None, None] * M[:3, :3]
    corner = total[:2, :2]
    for i in range(4):
        total[i : i + 3, i : i + 3] += blocks[i]
        total[i, ::2] += p[1] * total[i + 1, 0]
        total[[0, 0], [i, i]] += p[0]
    total[1:, 0] = total[:-1, 0]
    return total * np.sum(corner)


def swing(t, y, p):
    return [y[1], -p[0] * np.sin(y[0]) - 0.1 * y[1] + np.cos(t)]


CASES = {
    "solve": lambda p: np.linalg.solve(matrix(p) + M, Y * p[1]),
    "inverse": lambda p: linalg.inv(matrix(p) + M)[1],
    "determinants": lambda p: np.array([*np.linalg.slogdet(M - matrix(p) / 9), linalg.det(matrix(p) / 15)]),
    "cholesky": lambda p: linalg.cho_solve(linalg.cho_factor(matrix(p)), Y) + np.linalg.cholesky(matrix(p))[-1],
    "eigh": lambda p: np.linalg.eigh(matrix(p))[1][0] ** 2 + linalg.eigvalsh(matrix(p)),
    "svd": lambda p: np.concatenate([np.ravel(each) ** 2 for each in np.linalg.svd(wide(p), full_matrices=False)]),
    "lstsq": lambda p: np.linalg.lstsq(wide(p), Y[:5])[0] + np.polyfit(X, Y**2 * p[0] + np.exp(p[1] * X), 2),
    "expm": lambda p: linalg.expm(wide(p)[:3])[0] + linalg.expm(1j * wide(p)[2:])[1].imag,
    "complex solve": lambda p: abs(np.linalg.solve(wide(p)[:3] + 1j * M[:3, :3], Y[:3] + 1j)),
    "complex factors": lambda p: parts(linalg.cho_solve(linalg.cho_factor(hermitian(p, 13)), Y[:13] + 1j)),
    "complex determinants": lambda p: parts(
        np.stack([np.linalg.det(twisted(p)[:3]), np.linalg.det(hermitian(p, 7) + 1j) / 1e6])
    ),
    "complex eigh": lambda p: np.concatenate(
        [parts(np.linalg.eigh(hermitian(p))[1]), np.linalg.eigvalsh(hermitian(p))]
    ),
    "complex svd": lambda p: np.concatenate([parts(each) for each in np.linalg.svd(twisted(p), full_matrices=False)]),
    "complex lstsq": lambda p: parts(np.linalg.lstsq(twisted(p), Y[:5] + 1j)[0] + np.linalg.pinv(twisted(p))[:, 0]),
    "assembly": assembled,
    "stacks": lambda p: np.linalg.eigvalsh(np.stack([matrix(p)[:3, :3], wide(p)[:3]])),
    "einsum": lambda p: np.einsum("...ii,...j->...j", np.stack([matrix(p), M]), wide(p)[:2]) + np.inner(p, p),
    "brentq": lambda p: optimize.brentq(lambda x: np.exp(p[0] * x) - p[1] - 2, -5, 9, xtol=1e-15),
    "newton": lambda p: optimize.newton(lambda x, a: x**3 - a[0] * x - a[1], 2.0, args=(p,), tol=1e-14),
    "root": lambda p: optimize.root(lambda v: [v[0] ** 2 + v[1] - p[1], v[0] - p[0] * v[1]], [1.0, 1.0], tol=1e-13).x,
    "quad": lambda p: integrate.quad(lambda x: np.exp(-p[0] * x) / np.sqrt(x), 0, p[1], epsabs=1e-12, epsrel=1e-12)[0],
    "infinite quad": lambda p: integrate.quad(lambda x: stats.norm.pdf(x, p[0]) * x * x, -np.inf, p[1], epsabs=1e-12)[
        0
    ],
    "plain quad": lambda p: p[0] ** 3 * integrate.quad(np.sin, 0, 1)[0],
    "solve_ivp": lambda p: integrate.solve_ivp(swing, (0, 3), [p[1], 0], t_eval=X, args=(p,), rtol=1e-12, atol=1e-13).y,
    "backwards": lambda p: integrate.solve_ivp(swing, (p[1], -1), [1, 0], args=(p,), rtol=1e-12, atol=1e-13).y[0][-1],
    "simpson": lambda p: (
        integrate.simpson(np.exp(p[0] * X), x=X ** p[1]) + integrate.cumulative_trapezoid(Y, X ** p[0])
    ),
    "transforms": lambda p: (
        np.fft.irfft(fft.rfft(np.exp(p[0] * Y), 150) ** 2, 151) + np.fft.ifft(Y**2 * p[1], 151).imag
    ),
    "convolutions": lambda p: np.r_[
        np.convolve(X ** p[0], Y[:4], "same"),
        signal.fftconvolve(Y[:5], X ** p[1], "same"),
        np.correlate(Y[:4], X ** p[0], "full"),
    ],
    "filter": lambda p: ndimage.gaussian_filter1d(Y, p[1]) + ndimage.gaussian_filter1d(X ** p[0], 2.0, mode="nearest"),
    "sorting": lambda p: np.r_[
        np.sort(np.sin(5 * p[0] * X)), np.median(wide(p), axis=0), np.percentile(X ** p[1], [10, 80])
    ],
    "rearranging": lambda p: (
        np.pad(np.tile(np.kron(p, p**2), 2), 2, "reflect") + np.pad(np.gradient(X ** p[0], X**2)[:10], 1)
    ),
    "meshgrid": lambda p: np.c_[np.meshgrid(p**3, X)[0], np.piecewise(X, [p[1] > X], [lambda x: x ** p[0], 2.0])],
    "made splines": lambda p: sum(each(X * p[0] + 0.5 * p[1]) for each in SPLINES),
    "splines": lambda p: (
        interpolate.CubicSpline(X, X ** p[0], bc_type="natural")(X * p[1], 1)
        + interpolate.interp1d(X, Y**2 * p[0], "quadratic", bounds_error=False, fill_value=(1, 2))(X * p[1])
    ),
    "moving knots": lambda p: (
        interpolate.interp1d(X ** p[0], Y, "cubic", fill_value="extrapolate")(X[3:9] * p[1])
        + interpolate.CubicSpline(X ** p[1], Y, bc_type="clamped")(X[:6])
        + interpolate.interp1d(X[::-1] * p[1], Y**2)(X[1:7])
    ),
    "grid": lambda p: interpolate.RegularGridInterpolator((X, X), M)((p[0] * X[3:6], p[1])) ** 2,
    "lambert": lambda p: special.lambertw(np.logspace(p[0], p[1], 3)).real + special.lambertw(-p[0] / 3, -1).real,
    "lyapunov": lambda p: np.ravel(linalg.solve_discrete_lyapunov(wide(p)[:3] / 5, K[:3, :3]), order="F"),
    "multivariate": lambda p: stats.multivariate_normal(p, matrix(p)[:2, :2]).logpdf(M[:, :2]),
    "special": lambda p: (
        special.ellipk(p[0] / 2) + special.hyp2f1(1, 2, 3, p[0] / 2) + stats.t.ppf(p[0], 4) + stats.norm(1, 2).sf(p[1])
    ),
}


def differences(f, p):
    return np.stack([(np.asarray(f(p + h)) - f(p - h)) / 2e-5 for h in 1e-5 * np.eye(len(p))], -1)


def assert_close(found, wanted, share):
    assert_allclose(found, wanted, share, share * abs(np.asarray(wanted)).max())


@pytest.mark.parametrize("name", CASES)
def test_values_derivatives_batches_and_files(name, tmp_path):
    f = CASES[name]
    assert_close(fg.function(f)(P), wanted := f(P), 1e-8)
    assert_close(fg.jacobian(f)(P), differences(f, P), 1e-5)

    def total(p):
        return np.sum(f(p) ** 2)

    assert_close(fg.hessian(total)(P), differences(fg.grad(total), P), 1e-4)
    assert_close(fg.vmap(f)(np.stack([P * 1.01, P]))[1], wanted, 1e-8)
    fg.save(fg.function(f).graph(P), tmp_path / "graph.json")
    assert_close(fg.load(tmp_path / "graph.json")(P), wanted, 1e-8)


SHAPES = {"truncnorm": (-0.4, 1.1), "bernoulli": (0.3,), "geom": (0.3,), "binom": (3, 0.4), "nbinom": (2.5, 0.4)}


@pytest.mark.parametrize("name", [*distributions.CONTINUOUS, *distributions.DISCRETE])
def test_distributions(name):
    law, own = getattr(stats, name), (distributions.CONTINUOUS | distributions.DISCRETE)[name]
    shapes, is_discrete = SHAPES.get(name, (1.4, 2.6)[: len(own.shapes.split())]), name in distributions.DISCRETE
    x = np.array([-1, 0, 1, 1.5, 2, 3, 7]) if is_discrete else np.array([-3.1, -0.2, 0.5, 0.9, 1.7, 4.2])
    methods = ["pmf" if is_discrete else "pdf", *["cdf", "sf"] * bool(own.cdf)]
    methods += [f"log{each}" for each in methods]

    def f(p):
        frozen = law(*p[2:]) if is_discrete else law(*p[2:], p[0], scale=p[1])
        return np.stack([getattr(frozen, each)(x) for each in methods])

    p = np.array([0.1, 1.2, *shapes])
    assert_allclose(fg.function(f)(p), f(p), 1e-8, 1e-12)
    if name != "binom":
        with np.errstate(invalid="ignore"):
            slopes = differences(f, p)
        assert_allclose(fg.jacobian(f)(p)[np.isfinite(slopes)], slopes[np.isfinite(slopes)], 1e-4, 1e-6)
    if own.ppf:
        assert fg.function(lambda q: law.ppf(q, *shapes, 1, 2))(0.3) == pytest.approx(law.ppf(0.3, *shapes, 1, 2))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: optimize.brentq(lambda x: x * x + a, 0, 1), "different signs"),
        (lambda a: optimize.fsolve(lambda x: x * x + a, 1.0), "fsolve did not converge"),
        (lambda a: integrate.quad(lambda x: a / x, 0, 1)[0], "quad did not converge"),
        (lambda a: integrate.odeint(lambda y, t: -1e8 * a * (y - np.cos(t)), 1.0, [0, 1]), "stiff"),
        (lambda a: interpolate.interp1d(X, Y)(9 * a), "outside the range"),
        (lambda a: stats.levy.pdf(a), "scipy.stats.levy"),
        (lambda a: signal.savgol_filter(a * Y, 5, 2), "scipy.signal.savgol_filter"),
    ],
    ids=range(7),
)
def test_errors_name_the_call(f, message):
    with pytest.raises(fg.FitgraphError, match=message):
        fg.function(f)(1.0)


def test_each_listed_name_has_a_stand_in():
    for module, names in dispatch.PACKAGES.values():
        assert set(names.split()) <= dispatch._module(module).STAND_INS.keys()


TIMES = np.linspace(1000, 1001, 20)


@pytest.mark.parametrize(
    ("f", "at", "slope"),
    [
        (lambda p: integrate.odeint(lambda y, t: p - y, [0.0], [0, 20.0])[-1, 0], 0.0, 1 - np.exp(-20)),
        (lambda p: integrate.quad(lambda x: np.sin(p * np.cos(200 * x)), 0, 10)[0], 0.0, np.sin(2000) / 200),
        (lambda p: integrate.quad(lambda x: np.where(x < p, p - x, 0.0), 0, 1)[0], 0.3, 0.3),
        (lambda p: integrate.quad(lambda x: np.where(x < p, 1.0, 0.0), 0, 1, points=[p])[0], 0.3, 1),
        (lambda p: integrate.odeint(lambda y, t: p * (t < 0.3), [0.0], [0, 1.0])[-1, 0], 2.0, 0.3),
        (lambda p: np.polyfit(TIMES, p * (TIMES - 1000) ** 2, 2)[0], 1.0, 1),
        (lambda p: np.linalg.lstsq(p * np.outer([1, 2.0], [1, 3.0]), np.array([1, 2.0]))[0][0], 1.0, -0.1),
        (lambda p: np.quantile(np.arange(5.0) ** 2, p), 0.5, 20),
        (lambda p: np.piecewise(X * p, [X > 1], [lambda v: v - v.mean(), 0])[-1], 1.0, X[-1] - X[X > 1].mean()),
        (
            lambda p: stats.skewnorm.logcdf(p, 5),
            -2.0,
            np.exp(stats.skewnorm.logpdf(-2, 5) - stats.skewnorm.logcdf(-2, 5)),
        ),
    ],
    ids=range(10),
)
def test_slopes_that_the_value_does_not_show(f, at, slope):
    assert fg.grad(f)(at) == pytest.approx(slope, rel=1e-5)


def test_a_jump_that_moves_has_a_value_and_no_derivative():
    for f in (
        lambda p: integrate.quad(lambda x: np.where(x < p, 1.0, 0.0), 0, 1)[0],
        lambda p: integrate.odeint(lambda y, t: np.where(t < p, 1.0, 0.0), [0.0], [0, 1.0])[-1, 0],
    ):
        assert fg.function(f)(0.3) == pytest.approx(0.3, abs=1e-6)
        with pytest.raises(fg.FitgraphError, match="jumps"):
            fg.grad(f)(0.3)
