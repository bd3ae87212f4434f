"""Joins a model's builds into one table, and one set of files of code."""

from dataclasses import replace

from viperlite_tools.codegen import build_module
from viperlite_tools.compiler.building import Build
from viperlite_tools.compiler.compiled import CompiledModel
from viperlite_tools.table.writer import Modules, Schedule, write_table


def bundle(builds: list[Build]) -> CompiledModel:
    """There is a build for each number of cores. `load()` takes the first unless it is told."""
    for build in builds:
        build.check()
    default = builds[0]
    compiled, runtime = default.compiled, default.runtime
    code = {name: mpy for build in builds for name, mpy in build.compiled.code.items()}
    # The loader imports the first, and loading.py knows the order of the others.
    files = [runtime.loading.file_name, runtime.model.file_name]
    by_cores = {build.program.cores: build for build in builds}
    schedules: list[Schedule | None] = [
        by_cores[cores].schedule if cores in by_cores else None for cores in (1, 2)
    ]
    if 2 in by_cores:
        second_core = build_module("second_core", compiled.target)
        code[second_core.file_name] = second_core.mpy
        files.append(second_core.file_name)
        shares_work = any(step.partner for step in by_cores[2].program.steps)
        if 1 in by_cores and not shares_work:
            schedules = [default.schedule] * 2
    stages, readers = ([x.mpy for x in each] for each in (runtime.stages, runtime.readers))
    modules = Modules(files, stages, readers, code)
    table = write_table(compiled.graph, modules, default.program.states, schedules, compiled.cores)
    return replace(compiled, table=table, code=code, runtime_files=files)
