"""A model as its user sees it: its options, and what its inputs and outputs mean."""

from __future__ import annotations

from dataclasses import dataclass, field, fields, replace

from viperlite_tools.graph import Graph, Operator
from viperlite_tools.model.options import Options


@dataclass(eq=False)
class Model(Graph):
    """What `api.open_model` gives. Passes, plans and lowerings take a plain Graph."""

    options: Options = field(default_factory=Options)
    # A detector's. It runs after the file's layers, and leaves the file's outputs as they are.
    decoder: Operator | None = field(default=None, repr=False)
    why_no_decoder: str | None = field(default=None, repr=False)  # though its file is a detector's

    def with_decoder(self) -> Model:
        """With all the layers that a board runs."""
        return replace(self, operators=[*self.operators, self.decoder]) if self.decoder else self

    @classmethod
    def of(cls, graph: Graph, options: Options | None = None) -> Model:
        """A model keeps its own options, unless it is given others."""
        if isinstance(graph, Model) and options is None:
            return graph
        parts = {each.name: getattr(graph, each.name) for each in fields(Graph)}
        return cls(**parts, options=options or Options())
