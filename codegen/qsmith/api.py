"""Estimator, and the decorator that makes one: where the stages are joined."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from qsmith.compiler.backend.options import Options
from qsmith.errors import SpecError
from qsmith.firmware.boards import DEFAULT_BAUD, get_board
from qsmith.language.declarations import (
    Composite,
    Enclosure,
    Spec,
    Start,
    State,
    Tolerance,
    positive_number,
)
from qsmith.language.flags import Failure
from qsmith.language.gaps import Gaps
from qsmith.language.residuals import ResidualRule
from qsmith.language.signal import Floats, Signal
from qsmith.language.source import user_line
from qsmith.logs import ColumnMapping, Source
from qsmith.logs.for_spec import dataset_for
from qsmith.run.chosen_target import target_on
from qsmith.run.places import require_counting_place
from qsmith.run.places import require_place as require_place
from qsmith.targets import DEFAULT_TARGET, get_target

if TYPE_CHECKING:
    from qsmith.compiler.backend.build import Build
    from qsmith.compiler.backend.module import CModule
    from qsmith.compiler.ir.program import Program
    from qsmith.cost.summary import CostReport
    from qsmith.firmware.built_project import Firmware
    from qsmith.firmware.tree import Tree
    from qsmith.language.result import Result
    from qsmith.run.connection import Connection

# The later stages are imported where they are used, so that `import qsmith` stays quick.

Tolerances = Mapping[str, ArrayLike | Tolerance]


class Estimator:
    """A spec that can be run, checked, costed and turned into C.

    `qs.estimator` and the library's constructors make these. A constructor leaves what it worked
    out, such as a Tracker's gains, in the attribute `design`.

    Several methods take `target`, the core or chip that the C is tuned for, and `on`, the place
    where it runs. That is "host", an emulated core such as "cortex-m0", "sim:BOARD", "serial:PORT"
    or "gdb:HOST:PORT". "reference" runs the Python function instead, and "double" runs it as C in
    double precision.
    """

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.design: object = None  # what a library constructor worked out, such as gains
        self._builds: dict[str, Build] = {}

    @property
    def name(self) -> str:
        """The name of the C files, which also starts each name in them."""
        return self.spec.name

    @property
    def inputs(self) -> Mapping[str, Signal]:
        """The Signal of each input, by name."""
        return self.spec.inputs

    def __repr__(self) -> str:
        return f"<Estimator {self.name}({', '.join(self.inputs)})>"

    def _repr_html_(self) -> str:
        from qsmith.check.notebook import estimator_html

        return estimator_html(self.spec, self._builds)

    @functools.cached_property
    def _physical(self) -> Program:
        """The real program in physical units, which the float twins print."""
        from qsmith.compiler.real_program import real_program

        return real_program(self.spec, counts=False)

    def build(self, target: str = DEFAULT_TARGET) -> Build:
        """Choose the formats for a core, or raise SpecError if the spec cannot be compiled.

        The other methods call this when they need to, and the result is kept.
        """
        from qsmith.compiler.pipeline import compile_spec
        from qsmith.run.host.trials import HOST
        from qsmith.scenarios.for_compiler import SpecData

        if target not in self._builds:
            self._builds[target] = compile_spec(
                self.spec, get_target(target), HOST, SpecData(self.spec)
            )
        return self._builds[target]

    def files(
        self,
        target: str = DEFAULT_TARGET,
        *,
        save_state: bool = False,
        self_test: bool = False,
        block: bool = False,
        optimize: str = "speed",
        float32: bool = False,
    ) -> dict[str, str]:
        """Give the text of NAME.h and NAME.c by file name. The options are those of `generate`."""
        return _module(self, target, Options(save_state, self_test, block, optimize, float32)).files

    def generate(
        self,
        directory: str | os.PathLike[str] = ".",
        target: str = DEFAULT_TARGET,
        *,
        package: str | None = None,
        save_state: bool = False,
        self_test: bool = False,
        block: bool = False,
        optimize: str = "speed",
        float32: bool = False,
    ) -> list[Path]:
        """Write NAME.h and NAME.c in `directory`, and give their paths.

        - `package` writes a library in the subfolder NAME instead. It is "arduino", "platformio",
          "cmake" or "zephyr".
        - `save_state` adds NAME_save and NAME_load, `self_test` adds NAME_self_test, and `block`
          adds NAME_block, which steps through arrays.
        - `optimize="size"` gives the same results from less flash.
        - `float32` writes floating-point C in physical units, for a core with an FPU.
        """
        options = Options(save_state, self_test, block, optimize, float32)
        tree, subfolder = generated_tree([self], target, package, "", options)
        return tree.write(Path(directory, subfolder))

    def firmware(
        self,
        board: str,
        directory: str | os.PathLike[str],
        target: str | None = None,
        *,
        baud: int = DEFAULT_BAUD,
    ) -> Firmware:
        """Write and build firmware that lets qsmith step this estimator over a serial port.

        `target` is by default the board's own core.
        """
        return firmware([self], board, directory, target, baud=baud)

    def decode_state(self, saved: bytes, target: str = DEFAULT_TARGET) -> dict[str, Floats]:
        """What NAME_save wrote, as the spec's states in physical units."""
        from qsmith.firmware.saved_state import decode_state

        return decode_state(self.build(target), saved)

    def encode_state(self, states: Mapping[str, ArrayLike], target: str = DEFAULT_TARGET) -> bytes:
        """Bytes for NAME_load. What is left out, or NaN, has its initial value."""
        from qsmith.firmware.saved_state import encode_state

        return encode_state(self.build(target), states)

    def connect(
        self,
        on: str = "host",
        target: str | None = None,
        start: Mapping[str, ArrayLike] | None = None,
    ) -> Connection:
        """Give a Connection: one running instance, which keeps its state from call to call.

        Use it as in `with level.connect() as device: device.step(gyro=0, tilt=5)`.
        """
        from qsmith.compiler.backend.files import float_module
        from qsmith.run.connection import Connection
        from qsmith.run.engines import CompiledEngine, ReferenceEngine

        require_place(on, target)
        spec = self.spec
        # One row of anything, since only the start is wanted.
        resting = {name: signal.lo[None] for name, signal in spec.inputs.items()}
        given = None if start is None else dataset_for(spec, resting, None, start).start
        if on == "reference":
            return Connection(spec, lambda _: ReferenceEngine(spec, given))
        if on == "double":
            twin = float_module(spec, self._physical, "double")
            return Connection(spec, lambda s: CompiledEngine(s, spec, *twin, None, "host", given))
        with target_on(on, self.name, target) as core:
            build = self.build(core)
            parts = build.module, build.interface, build.lowered.offsets
            return Connection(spec, lambda s: CompiledEngine(s, spec, *parts, on, given))

    def run(
        self,
        data: Source,
        on: str = "host",
        target: str | None = None,
        map: ColumnMapping | None = None,
        start: Mapping[str, ArrayLike] | None = None,
    ) -> Result:
        """Step through `data` from a fresh state, and give a Result.

        `data` is a dict of arrays in physical units by input name, a DataFrame, or a log. `map`
        names the columns that feed each input, as in `{"y": "pressure"}`, where the names differ.
        With `start`, each recording begins as NAME_init_from would begin it.
        """
        from qsmith.language.reference import run_reference
        from qsmith.run.compiled import run_build, run_double

        require_place(on, target)
        dataset = dataset_for(self.spec, data, map, start)
        if on == "reference":
            result = run_reference(self.spec, dataset)
        elif on == "double":
            result = run_double(self.spec, self._physical, dataset)
        else:
            with target_on(on, self.name, target) as core:
                result = run_build(self.build(core), dataset, on)
        return result.with_complex(self.spec.complex_outputs)

    def cost(
        self,
        target: str | None = None,
        *,
        by_line: bool = False,
        optimize: str = "speed",
        on: str | None = None,
        source: str | os.PathLike[str] | None = None,
        cc: str = "",
        cflags: str = "",
    ) -> CostReport:
        """Measure a step's instructions, cycles and bytes in an emulator, and give a CostReport.

        - `by_line` adds the instructions of each line of the spec, and of each helper in the C.
        - `on` is a board, which counts its own cycles too.
        - `source` is a C file of your own, to measure beside qsmith's.
        - `cc` is your compiler, and `cflags` are flags to follow qsmith's.
        """
        from qsmith.cost.summary import cost_report
        from qsmith.run.other_code import with_source
        from qsmith.run.toolchain.compilers import with_compiler

        require_counting_place(on, has_own_compiler=bool(cc or cflags))
        with target_on(on or "host", self.name, target) as core:
            built_as = with_compiler(get_target(core), cc, cflags)
            module = _module(self, core, Options(optimize=optimize))
            build = dataclasses.replace(self.build(core), module=module, target=built_as)
            return cost_report(with_source(build, source), self._physical, by_line, on)


def _module(estimator: Estimator, target: str, options: Options) -> CModule:
    from qsmith.check.known_answers import with_known_answers
    from qsmith.compiler.backend.block import with_block
    from qsmith.compiler.backend.compact import with_shared_kernels
    from qsmith.compiler.backend.save_and_load import with_save_and_load

    get_target(target)
    module = _float_module(estimator) if options.float32 else estimator.build(target).module
    if options.optimize == "size":
        module = with_shared_kernels(module)
    if options.save_state:
        module = with_save_and_load(module, estimator.build(target))
    if options.self_test:
        module = with_known_answers(module, estimator.build(target))
    return with_block(module, options.optimize == "speed") if options.block else module


def _float_module(estimator: Estimator) -> CModule:
    from qsmith.check.float_twin import float_twin
    from qsmith.compiler.analysis.error_bounds import output_cells
    from qsmith.compiler.analysis.stability import require_stable
    from qsmith.compiler.formats.defaults import Default
    from qsmith.compiler.formats.goals import set_goals
    from qsmith.compiler.real_program import real_program

    spec = estimator.spec
    program = real_program(spec, counts=False)
    require_stable(program)
    ones = np.ones(len(output_cells(program)))  # only the declared tolerances are wanted
    return float_twin(
        spec,
        program,
        set_goals(spec, program, [Default(1)] * len(ones), ones).criteria,
        estimator.build,
    )


def joint_name(estimators: Sequence[Estimator], file_stem: str) -> str:
    """A library or project is named after its one estimator, or else after its spec file."""
    from qsmith.firmware.packages import library_name

    return library_name(estimators[0].name if len(estimators) == 1 else file_stem)


def generated_tree(
    estimators: Sequence[Estimator],
    target: str,
    package: str | None,
    file_stem: str,
    options: Options,
) -> tuple[Tree, str]:
    """All that `generate` writes, and the subfolder that it goes in."""
    from qsmith.compiler.backend.additions import with_option
    from qsmith.firmware.packages import package_tree, require_package
    from qsmith.firmware.tree import Tree

    if package is not None:
        require_package(package)
    modules = [_module(estimator, target, options) for estimator in estimators]
    if package is None:
        files = {name: text for module in modules for name, text in module.files.items()}
        return Tree(generated=files, modules=modules), ""
    name = joint_name(estimators, file_stem)
    modules = [with_option(module, f"--package {package}") for module in modules]
    return package_tree(package, name, modules), name


def firmware(
    estimators: Sequence[Estimator],
    board: str,
    directory: str | os.PathLike[str],
    target: str | None = None,
    *,
    baud: int = DEFAULT_BAUD,
    save_state: bool = False,
    self_test: bool = False,
) -> Firmware:
    from qsmith.firmware.built_project import write_and_make
    from qsmith.firmware.making import require_tools
    from qsmith.firmware.project import require_baud

    found = get_board(board)
    require_baud(found, baud)
    require_tools(found)
    options = Options(save_state, self_test)
    modules = [_module(estimator, target or found.core.name, options) for estimator in estimators]
    return write_and_make(modules, found, Path(directory), baud)


def estimator(
    *,
    inputs: Mapping[str, Signal],
    state: Mapping[str, ArrayLike | State | Composite | Estimator] | None = None,
    tolerance: Tolerances | None = None,
    outputs: Mapping[str, Signal] | None = None,
    units: Mapping[str, str | Sequence[str]] | None = None,
    flags: Mapping[str, str | Failure] | None = None,
    scenarios: Any = None,
    stress: Any = None,
    start: Start | None = None,
    enclosures: Enclosure | Sequence[Enclosure] | None = None,
    rate: float | None = None,
    name: str | None = None,
    promise: str = "range",
    require_proof: bool = False,
    quick_step: bool = True,
    gaps: Gaps | None = None,
    residuals: ResidualRule | None = None,
) -> Callable[[Callable[..., Any]], Estimator]:
    """Make an Estimator of `step(s, **inputs)`, a function that returns its outputs by name.

    The function takes one sample of each input, in physical units. It keeps what it must remember
    as attributes of `s`.

    - `inputs` has a Signal, an Integer or a Parameter for each argument after `s`.
    - `state` has an initial value, a State, a Composite or an Estimator for each attribute of `s`.
    - `tolerance` has the largest difference that you allow between the C and the function, for each
      output: a number, one for each element, or a Tolerance. Others get a default.
    - `outputs` has a Signal for each output whose scale and range you want to fix yourself.
    - `units` has the units of the other outputs.
    - `flags` has the meaning, or a Failure, of each flag that the step raises with `qs.flag`.
    - `scenarios` is typical data: dicts of arrays, logs, or functions from a NumPy Generator to a
      dict of arrays. `stress` is hard data in the same forms. The formats are tuned on both.
    - `start` adds NAME_init_from to the C. `enclosures` names pairs of outputs that are bounds.
    - `rate` is the steps in a second. `name` starts each name in the C, and is by default the
      function's own.
    - `promise` says where the tolerances hold: "range" on every input within its Signal, and
      "scenarios" only on data like the scenarios.
    - `require_proof` refuses the spec unless every tolerance is proved.
    - `quick_step` lets the C try a cheaper step first, where that saves a third of the mean. Set
      it to False for the least flash and the shortest worst case.
    - `gaps` says which gaps in optional inputs a proof is to cover. By default it covers none.
    - `residuals` is a function that gives the errors by which `check` and `fit` judge the tuning.
    """
    source = user_line()

    def decorate(step: Callable[..., Any]) -> Estimator:
        try:
            tolerances = _by_name(tolerance, "tolerance").items()
            spec = Spec(
                name=getattr(step, "__name__", "") if name is None else name,
                step=step,
                inputs=_by_name(inputs, "inputs"),
                state={key: _state(value) for key, value in _by_name(state, "state").items()},
                tolerance={
                    k: t if isinstance(t, Tolerance) else Tolerance(t) for k, t in tolerances
                },
                outputs=_by_name(outputs, "outputs"),
                units=_by_name(units, "units"),
                flags=_by_name(flags, "flags"),
                scenarios=listed(scenarios),
                stress=listed(stress),
                start=start,
                rate=None if rate is None else positive_number(rate, "rate"),
                source=source,
                enclosures=listed(enclosures),
                promise=promise,
                require_proof=require_proof,
                quick_step=quick_step,
                gaps=gaps,
                residuals=residuals,
            )
        except SpecError as error:
            raise source.error(str(error)) from None
        return Estimator(spec)

    return decorate


def _by_name(given: Mapping[str, Any] | None, what: str) -> dict[str, Any]:
    if given is not None and not isinstance(given, Mapping):
        raise SpecError(f'{what}= takes a dict, such as {{"x": ...}}, not {given!r}.')
    return dict(given or {})


def listed(given: Any) -> tuple[Any, ...]:
    return () if given is None else tuple(given) if isinstance(given, list | tuple) else (given,)


def _state(given: Any) -> State | Composite | Spec:
    if isinstance(given, Estimator):
        return given.spec
    return given if isinstance(given, State | Composite) else State(given)
