"""A user's next n items, in order."""

from typing import ClassVar

from fastapi import APIRouter
from pydantic import Field

from ....models.ranking.columns import Source
from ....models.ranking.sequences import DEFAULT_METHOD, LONGEST, Method, predict_sequence
from ..context import Live
from ..listing import Scored, metadata_of
from ..queries import PredictBody, Warned
from ..replies import Json

router = APIRouter(tags=["predictions"])


class SequenceBody(PredictBody):
    n: int = Field(5, ge=1, le=LONGEST)
    method: Method = Field(DEFAULT_METHOD, description="`ggsnn` needs a version trained with `--sequence`.")
    distinct: bool = Field(True, description="False lets an item come more than once.")

    # A list's options mean nothing here. As class variables they are not fields, so a request with one is refused.
    k: ClassVar[int]  # type: ignore[misc]
    skip: ClassVar[int]  # type: ignore[misc]
    explain: ClassVar[bool]  # type: ignore[misc]
    temperature: ClassVar[float]  # type: ignore[misc]
    seed: ClassVar[int | None]  # type: ignore[misc]


class Step(Scored):
    source: str


class Sequence(Warned):
    items: list[Step]
    method: Method
    model: str | None
    offset: int


@router.post("/v1/predict/sequence", response_model=Sequence)
async def predict_in_order(engine: Live, asked: SequenceBody) -> Json:
    """The next n items, first to last. Each score is a probability, given the items before it. Nothing is stored."""
    await engine.reach(asked.min_offset)
    state, items = engine.state, []
    sequence = predict_sequence(engine.ranker, asked.query(state), asked.n, asked.method, asked.distinct)
    for row, score, source in zip(*(column.tolist() for column in sequence), strict=True):
        items.append(Step(item=state.graph.items.names[row], score=score, source=Source(source).name.lower()))
        if asked.metadata:
            items[-1]["metadata"] = metadata_of(state.graph, row)
    reply = {"items": items, "method": asked.method, "model": state.model, "offset": engine.offset}
    return Json({**reply, **asked.warnings(state.graph)})
