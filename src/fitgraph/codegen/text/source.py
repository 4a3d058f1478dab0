"""Source code in any of the languages."""

from __future__ import annotations

from collections.abc import Sequence

from fitgraph.codegen.cuda import kernels as cuda
from fitgraph.codegen.llvm import loops
from fitgraph.codegen.llvm.target import host
from fitgraph.codegen.runtime.program import Separated
from fitgraph.codegen.text.c import c_source
from fitgraph.codegen.text.listing import Listing, as_comment, check_language
from fitgraph.codegen.text.python import python_source


def source(listings: Sequence[Listing], header: Sequence[str], language: str) -> str:
    """LLVM IR and CUDA are those of the last listing, as it is compiled."""
    check_language(language)
    if language in ("python", "c"):
        return (python_source if language == "python" else c_source)(listings, header)
    last = listings[-1]
    graph = Separated(last.graph, len(last.graph.inputs)).graph
    if language == "llvm":
        module, layout = loops.emit(graph, host())
        code, mark, what = module.text(), ";", "kernel computes"
    else:
        (code, layout, _), mark, what = cuda.emit(cuda.runnable(graph)), "//", "In turn, the kernels compute"
    names = [last.names[node] for node in last.graph.inputs]
    names += ["captured data"] * (len(layout.inputs) - len(names))
    slots = [*zip(layout.inputs, names, strict=True), *zip(layout.outputs, last.results, strict=True)]
    lines = [*header, f"{what} {last.name}. The frame of 8-byte slots holds numbers, and addresses of arrays:"]
    lines += [f"  slot {buffer.slot}: {name}" for buffer, name in slots]
    return "".join(f"{mark} {as_comment(line)}\n" for line in lines) + code
