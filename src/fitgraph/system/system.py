"""`System`: pure functions that become one function of the inputs which none of them computes."""

from __future__ import annotations

import difflib
import functools
import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fitgraph._cache import LRUCache
from fitgraph.errors import InputError
from fitgraph.system import wiring
from fitgraph.system.architectures import optimise_as
from fitgraph.system.models import Model, model_of, renamed
from fitgraph.system.optimisation import Design, Optimum
from fitgraph.system.running import Runner
from fitgraph.tracing.array import holds_traced
from fitgraph.tracing.derivatives import jacobian
from fitgraph.tracing.function import Function
from fitgraph.tracing.graphs import Graph
from fitgraph.tracing.replay import Replay, is_compiling, shapes_of
from fitgraph.tracing.solving.newton import SOLVERS

_MAX_REPLAYED = 1000
_MAX_REPLAYS = 32


class _Part(NamedTuple):
    """What some outputs need: a function from a dict of inputs, or two, to a dict of those outputs."""

    runner: Runner
    required: frozenset[str]
    used: frozenset[str]
    function: Any


def _listed(names: Iterable[str], among: Collection[str] = ()) -> str:
    def one(name: str) -> str:
        nearest = [each for each in among if each.lower() == name.lower()] or difflib.get_close_matches(name, among, 1)
        return f"'{name}'" + (f" (did you mean '{min(nearest)}'?)" if nearest else "")

    every = sorted(map(str, names))
    return ", ".join(map(one, every[:30])) + (f" and {len(every) - 30} more" if len(every) > 30 else "")


def _by_name(given: Any, what: str) -> Mapping[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise InputError(f"The {what} must be a dict by name, not {given!r:.60}.")
    return given or {}


def _names(outputs: Sequence[str] | str | None) -> tuple[str, ...] | None:
    return (outputs,) if isinstance(outputs, str) else None if outputs is None else tuple(outputs)


def _same(first: Any, second: Any) -> bool:
    return first is second or (not holds_traced([first, second]) and np.array_equal(first, second))


class System:
    """Functions that are connected by the names of their arguments, and compiled into one with exact derivatives.

    Each function (a model) computes the variable of its own name, and an argument of that name reads the variable.
    Models that depend on each other form a cycle, and are solved together. They must have no side effects.

    Parameters
    ----------
    models : list or dict
        Functions and other systems in any order, or a dict of functions by the name of their output.
    guesses : dict, optional
        The values that the solver of a cycle starts from, by variable. The default is 1.
    solver : {"newton", "gauss-seidel"} or dict, default "newton"
        How cycles are solved. A dict chooses for each cycle, by the name of one of its models or variables.

    Attributes
    ----------
    inputs : tuple of str
        The variables that no model computes, in alphabetical order.
    order : tuple of str
        The names of the models, in the order that they run.

    Examples
    --------
    >>> def area(side):
    ...     return side**2
    >>> def cost(area, price):
    ...     return area * price
    >>> system = fg.System([cost, area])
    >>> system.inputs, system.order
    (('price', 'side'), ('area', 'cost'))
    >>> print(system(side=3.0, price=2.0)["cost"])
    18.0
    """

    def __init__(
        self,
        models: Iterable[Any] | Mapping[str, Any],
        *,
        guesses: Mapping[str, Any] | None = None,
        solver: str | Mapping[str, str] = "newton",
    ) -> None:
        for each in solver.values() if isinstance(solver, Mapping) else [solver]:
            if each not in SOLVERS:
                raise InputError(f"There is no solver {each!r}. The choices are {_listed(SOLVERS)}.")
        if not isinstance(models, Iterable) or isinstance(models, str):
            raise InputError(f"A system takes a list of functions, not {models!r:.60}.")
        self._models: list[Model] = []
        self._guesses: dict[str, Any] = {}
        for name, item in models.items() if isinstance(models, Mapping) else ((None, item) for item in models):
            if isinstance(item, System):
                self._models += item._models
                self._guesses |= item._guesses
            else:
                self._models.append(item if isinstance(item, Model) else model_of(item, name))
        self._solver, self._producer = solver, wiring.producers(self._models)
        if unknown := (guesses or {}).keys() - self._producer.keys():
            raise InputError(f"There are guesses for {_listed(unknown, self._producer)}, which no model computes.")
        self._guesses |= guesses or {}
        known = {*self._producer, *(model.name for model in self._models)}
        if isinstance(solver, Mapping) and (unknown := solver.keys() - known):
            raise InputError(f"There are solvers for {_listed(unknown, known)}, which is no model or output.")
        self._blocks = wiring.blocks(self._models, self._producer, self._guesses)
        self._parts: LRUCache[_Part] = LRUCache(32)
        self._local = threading.local()
        self._untraceable: set[str] = set()
        self.order = tuple(model.name for block in self._blocks for model in block.models)
        self.inputs = tuple(
            sorted({name for model in self._models for name in model.inputs.values()} - self._producer.keys())
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(System, guesses=self._guesses, solver=self._solver), (self._models,)

    def __repr__(self) -> str:
        return f"<System of {len(self.order)} models, from {_listed(self.inputs) or 'no inputs'}>"

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the variables that the models compute, in the order that they run."""
        return tuple(name for block in self._blocks for model in block.models for name in model.outputs)

    @property
    def cycles(self) -> tuple[tuple[str, ...], ...]:
        """The names of the models in each cycle, which is a group that must be solved together."""
        return tuple(tuple(model.name for model in block.models) for block in self._blocks if block.feedback)

    @functools.cached_property
    def _defaults(self) -> dict[str, Any]:
        """By input. One that models give different defaults has none, since a variable has one value."""
        every: dict[str, list[Any]] = {}
        for model in self._models:
            for key, value in model.defaults.items():
                every.setdefault(model.inputs[key], []).append(value)
        return {
            name: first
            for name, (first, *others) in every.items()
            if name not in self._producer and all(_same(first, other) for other in others)
        }

    def __call__(self, inputs: Mapping[str, Any] | None = None, /, **more: Any) -> dict[str, Any]:
        """Compute every output.

        Parameters
        ----------
        inputs : dict, optional
            The inputs by name. One that has a default argument can be left out, unless models disagree on the default.
        **more
            More inputs, which take precedence over those in `inputs`.

        Returns
        -------
        dict
            Every input and every output, by name.

        Examples
        --------
        >>> system = fg.System({"area": lambda side: side**2, "cost": lambda area, price: area * price})
        >>> print(system(side=3.0, price=2.0)["cost"])
        18.0
        """
        given = {**_by_name(inputs, "inputs"), **more}
        return self._defaults | given | self.compute(None, given)

    def compute(self, outputs: Sequence[str] | str | None, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Compute some outputs, and run only the models that they need.

        Parameters
        ----------
        outputs : str, sequence of str or None
            The outputs to compute, or None for all.
        inputs : dict
            The inputs by name. Those that only other models read can be left out.

        Returns
        -------
        dict
            These outputs, by name.

        Examples
        --------
        >>> system = fg.System({"area": lambda side: side**2, "cost": lambda area, price: area * price})
        >>> print(system.compute("area", {"side": 3.0})["area"])
        9.0
        """
        return self._run(_names(outputs), None, _by_name(inputs, "inputs"))

    def jacobian(self, of: Sequence[str] | str, wrt: Sequence[str] | str, at: Mapping[str, Any]) -> dict[str, Any]:
        """Compute the total derivatives of outputs with respect to inputs.

        Derivatives through a cycle come from the implicit function theorem.

        Parameters
        ----------
        of : str or sequence of str
            The outputs to differentiate.
        wrt : str or sequence of str
            The inputs to differentiate with respect to.
        at : dict
            The values of the inputs, by name.

        Returns
        -------
        dict
            The derivatives as `result[output][input]`. For arrays, the output's axes come first.

        Examples
        --------
        >>> system = fg.System({"area": lambda side: side**2, "cost": lambda area, price: area * price})
        >>> print(system.jacobian("cost", "side", {"side": 3.0, "price": 2.0})["cost"]["side"])
        12.0
        """
        names = (wrt,) if isinstance(wrt, str) else tuple(wrt)
        return self._run(_names(of), names, self._with_defaults(at, names))

    def _with_defaults(self, at: Mapping[str, Any], varied: Sequence[str]) -> dict[str, Any]:
        """An input that is varied needs a value, even if it has been left to its default."""
        return {name: self._defaults[name] for name in varied if name in self._defaults} | dict(_by_name(at, "inputs"))

    def _run(
        self, of: tuple[str, ...] | None, wrt: tuple[str, ...] | None, inputs: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Outputs, or with `wrt` their derivatives. A small system takes less time than checking its inputs."""
        shapes = shapes_of(inputs.values()) if is_compiling() else None
        key, replays = (of, wrt, tuple(inputs), shapes), vars(self._local).setdefault("replays", {})
        if (known := replays.get(key)) and known[0].is_current():
            return known[0]([inputs[name] for name in known[1]])  # type: ignore[no-any-return]
        self._check_inputs(dict.fromkeys(wrt or ()), frozenset())
        part, given = self._prepared(of, inputs, frozenset(wrt or ()))
        function, args = part.function, [given]
        if wrt is not None:
            held = {name: value for name, value in given.items() if name not in wrt}
            function, args = jacobian(function), [{name: inputs[name] for name in wrt}, held]
        result: dict[str, Any] = function(*args)
        # With large arrays the checks cost nothing, and a replay's copies would.
        if shapes is not None and sum(map(math.prod, shapes)) <= _MAX_REPLAYED and len(replays) < _MAX_REPLAYS:
            replays[key] = Replay(function, *args), [name for each in args for name in each]
        return result

    def optimize(
        self,
        objective: str,
        wrt: Sequence[str] | str,
        at: Mapping[str, Any],
        *,
        bounds: Mapping[str, Any] | None = None,
        constraints: Mapping[str, Any] | None = None,
        maximize: bool = False,
        method: str = "SLSQP",
        architecture: str = "mdf",
        **options: Any,
    ) -> Optimum:
        """Find the inputs that minimise or maximise an output, with SciPy and exact derivatives.

        Parameters
        ----------
        objective : str
            The output to optimise, which must be one number.
        wrt : str or sequence of str
            The inputs to vary.
        at : dict
            The values of the inputs, by name. Those that are varied start there.
        bounds : dict, optional
            Limits on varied inputs, as `(lower, upper)` by name, with None for no limit.
        constraints : dict, optional
            Limits on outputs, in the same form.
        maximize : bool, default False
            Whether to look for the largest value in place of the smallest.
        method : str, default "SLSQP"
            A method of `scipy.optimize.minimize`. One that would ignore the bounds or the constraints is refused.
        architecture : {"mdf", "idf", "sand"}, default "mdf"
            "mdf" solves each cycle at each step. With "idf" the optimiser also varies the feedback variables of
            explicit models, and must make them consistent. With "sand" it also varies what implicit models solve for.
        **options
            `tol`, and the method's own options such as `maxiter`. Tolerances and other lengths are relative.

        Returns
        -------
        Optimum

        References
        ----------
        The architectures are described by Martins and Lambe, AIAA Journal 51 (2013) 2049.

        Examples
        --------
        >>> system = fg.System({"fence": lambda width, area: 2 * (width + area / width)})
        >>> best = system.optimize("fence", "width", {"width": 1.0, "area": 9.0}, bounds={"width": (0.1, 10)})
        >>> print(best.valid, f"{best.values['width']:.2f} {best.objective:.2f}")
        True 3.00 12.00
        """
        names = [wrt] if isinstance(wrt, str) else list(dict.fromkeys(wrt))
        bounds, constraints = _by_name(bounds, "bounds"), _by_name(constraints, "constraints")
        if not names:
            raise InputError("There is nothing to vary. Name some inputs in `wrt`.")
        if unknown := bounds.keys() - set(names):
            raise InputError(f"There are bounds on {_listed(unknown, names)}, which is not among what is varied.")
        problem = Design(self, objective, names, self._with_defaults(at, names), bounds, constraints)
        return optimise_as(architecture, problem, maximize, method, options)

    def graph(self, inputs: Mapping[str, Any] | None = None, /, **more: Any) -> Graph:
        """Return the graph of operations of the whole system, which can be drawn or saved.

        Parameters
        ----------
        inputs : dict, optional
            Inputs of the kind that the graph is to take, by name.
        **more
            More inputs.

        Returns
        -------
        Graph
            Its inputs are in alphabetical order, and each model is a scope.

        Examples
        --------
        >>> system = fg.System({"area": lambda side: side**2, "cost": lambda area, price: area * price})
        >>> graph = system.graph(side=1.0, price=1.0)
        >>> print(*graph(price=2.0, side=3.0))
        9.0 18.0
        """
        part, given = self._prepared(None, {**_by_name(inputs, "inputs"), **more})
        return part.function.graph(**given)  # type: ignore[no-any-return]

    def replace(self, /, **models: Callable[..., Any] | System) -> System:
        """Return a copy of the system with other functions in place of some models.

        Parameters
        ----------
        **models : callable or System
            The replacements, each under the name of the old model or of one of its outputs.

        Returns
        -------
        System
            The new system, whose order and inputs are worked out afresh.

        Examples
        --------
        >>> system = fg.System({"area": lambda side: side**2, "cost": lambda area, price: area * price})
        >>> system.replace(area=lambda radius: np.pi * radius**2).inputs
        ('price', 'radius')
        """
        kept, added = {model.name: model for model in self._models}, list[Any]()
        for name, new in models.items():
            key = name if name in kept or name not in self._producer else self._producer[name].name
            if (old := kept.pop(key, None)) is None:
                raise InputError(f"There is no model {_listed([name], self.order)} to replace.")
            if isinstance(new, System):
                added.append(new)
                continue
            if len(old.outputs) > 1 and (declared := getattr(new, "_fitgraph_model", None)) and declared.keys:
                added.append(declared._replace(name=old.name))
                continue
            model = model_of(new, old.name)
            added.append(model if model.keys and len(model.outputs) > 1 else model._replace(outputs=old.outputs))
        computed = {name for each in (*kept.values(), *added) for name in each.outputs}
        guesses = {name: guess for name, guess in self._guesses.items() if name in computed}
        return System([*kept.values(), *added], guesses=guesses, solver=self._solver)

    def rename(self, /, **new: str) -> System:
        """Return a copy of the system with other names for some variables.

        Parameters
        ----------
        **new : str
            The new names, as `old="new"`.

        Returns
        -------
        System

        Examples
        --------
        >>> system = fg.System({"area": lambda side: side**2, "cost": lambda area, price: area * price})
        >>> system.rename(side="length").inputs
        ('length', 'price')
        """
        if unknown := new.keys() - (known := {*self.inputs, *self._producer}):
            raise InputError(f"There is no variable {_listed(unknown, known)} to rename.")
        guesses = {new.get(name, name): guess for name, guess in self._guesses.items()}
        return System([renamed(model, new) for model in self._models], guesses=guesses, solver=self._solver)

    def _prepared(
        self, outputs: Sequence[str] | str | None, inputs: Mapping[str, Any], also: frozenset[str] = frozenset()
    ) -> tuple[_Part, dict[str, Any]]:
        names = _names(outputs)
        part = self._parts.get(names, lambda: self._part(self.outputs if names is None else names))
        self._check_inputs(inputs, part.required | also)
        given = {name: inputs[name] for name in sorted(inputs) if name in part.used}
        part.runner.example = None if holds_traced(given) else given
        return part, given

    def _part(self, names: Sequence[str]) -> _Part:
        if unknown := set(names) - self._producer.keys():
            raise InputError(f"No model computes {_listed(unknown, self._producer)}.")
        runner = Runner(wiring.needed_for(self._blocks, names), self._guesses, self._solver, self._untraceable)
        reads = [(v, key in m.defaults) for block in runner.blocks for m in block.models for key, v in m.inputs.items()]

        def system(inputs: Any = None, held: Any = None, /, **more: Any) -> dict[str, Any]:
            values = runner({**(inputs or {}), **(held or {}), **more})
            return {name: values[name] for name in names}

        unset = (name for name, has_default in reads if not has_default or name not in self._defaults)
        required = frozenset(unset).difference(self._producer)
        return _Part(runner, required, frozenset(name for name, _ in reads), Function(system))

    def _check_inputs(self, given: Mapping[str, Any], required: frozenset[str]) -> None:
        problems = []
        if missing := required - given.keys():
            problems.append(f"Missing inputs: {_listed(missing)}.")
            optional = {model.inputs[key] for model in self._models for key in model.defaults}
            if disputed := (missing & optional) - self._defaults.keys():
                problems.append(f"Models have different defaults for {_listed(disputed)}.")
        if computed := given.keys() & self._producer.keys():
            problems.append(
                f"{_listed(computed)} cannot be given, since the system computes it. Use replace() or guesses=."
            )
        if unexpected := given.keys() - computed - set(self.inputs):
            problems.append(f"Unexpected inputs: {_listed(unexpected, self.inputs)}.")
        if problems:
            raise InputError(" ".join(problems))
