"""Run one measurement and print its result as JSON: python -m benchmarks.worker MODULE:FUNCTION ARGUMENTS_AS_JSON."""

import importlib
import json
import os
import sys


def main(target: str, arguments: str) -> None:
    # Peers print from C++ too, so all but the result is diverted at the level of file descriptors.
    with os.fdopen(os.dup(sys.stdout.fileno()), "w") as output:
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        module, name = target.split(":")
        function = getattr(importlib.import_module(f"benchmarks.{module}"), name)
        # fitgraph imports its parts on first use, and imports are off the clock unless the whole process is on it.
        if name != "run_once" and (package := sys.modules.get("fitgraph")):
            for module in package, package.pdf:
                for each in module.__all__:
                    getattr(module, each)
        if "ROOT" in sys.modules:
            importlib.import_module("benchmarks.roofit_setup").choose_vector_library()
        print(json.dumps(function(**json.loads(arguments))), file=output)


if __name__ == "__main__":
    main(*sys.argv[1:])
