"""The label holder's HTTP API."""

import asyncio
import json
import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from coterie.app.serving.caps import Verdict
from coterie.app.serving.desk import Desk, Query, Unavailable
from coterie.app.serving.gate import Gate
from coterie.app.serving.protocol import MAX_ID_LENGTH, MAX_ROWS
from coterie.errors import CoterieError

Text = Annotated[str, Field(max_length=10_000)]
Status = Literal["ok", "unknown_id", "capped", "overflow"]
_CODES = {"ok": 200, "unknown_id": 404, "capped": 429, "overflow": 422}
_MAX_ENTRIES = 10_000
_BRANCHES = ("constrained-str", "float")
_REASONS = {
    Verdict.UNKNOWN: "has no row with this id",
    Verdict.ID_CAPPED: "answers no more queries for this id until midnight UTC",
    Verdict.TOTAL_CAPPED: "answers no more queries until midnight UTC",
}


def _not_too_many(given: Any) -> Any:
    """Pydantic describes every bad entry, which for a full body takes hundreds of megabytes."""
    if isinstance(given, dict | list) and len(given) > _MAX_ENTRIES:
        raise ValueError(f"at most {_MAX_ENTRIES:,} entries are allowed")
    return given


class _Body(BaseModel):
    _bounded = model_validator(mode="before")(_not_too_many)


class Row(_Body):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    id: Text | list[Text] | None = Field(None, description="Text; a list for several id columns.")
    features: dict[Text, float | bool | Text | None] | None = Field(
        None, description="All of your own raw features, in place of your table's row."
    )
    _bounded_fields = field_validator("id", "features", mode="before")(_not_too_many)


class Rows(_Body):
    model_config = ConfigDict(extra="forbid")

    rows: list[Row] = Field(min_length=1, max_length=MAX_ROWS, fail_fast=True)


class Answer(BaseModel):
    id: str | list[str] | None
    status: Status
    prediction: float | str | None = Field(
        None, description="A value, the positive class's probability, or the likeliest of many."
    )
    probabilities: dict[str, float] | None = None
    parties: list[str] | None = Field(None, description="Those that refused.")
    detail: str | None = None


class Answers(BaseModel):
    results: list[Answer]


class Problem(BaseModel):
    detail: str


def make_api(desk: Desk, token: bytes | None) -> FastAPI:
    # The interactive pages are off because they load scripts from another site.
    api = FastAPI(title="Coterie scoring", version="1", docs_url=None, redoc_url=None)
    api.add_middleware(Gate, token=token, metrics=desk.metrics)
    problems: dict[int | str, dict[str, Any]] = {
        code: {"model": Problem} for code in (401, 413, 422, 503)
    }
    refusals: dict[int | str, dict[str, Any]] = {code: {"model": Answer} for code in (404, 429)}
    manifest = desk.holdings.model.manifest_

    @api.post("/score", response_model=Answer, responses=problems | refusals)
    async def score(row: Row) -> Response:
        """Score one row."""
        (answer,) = await _answers(desk, [row])
        return _json(answer, _CODES[answer["status"]])

    @api.post("/scores", response_model=Answers, responses=problems)
    async def scores(batch: Rows) -> Response:
        """Score several rows. Each has its own status."""
        return _json({"results": await _answers(desk, batch.rows)})

    @api.get("/health", responses={503: {"description": "Not all parties are connected."}})
    async def health() -> Response:
        """Whether requests can be scored now."""
        return _json({"ready": True}) if desk.ready else _json({"ready": False}, 503)

    @api.get("/model")
    async def model() -> dict[str, Any]:
        """Which model answers, and the id columns and features that a row takes."""
        return {
            "model_id": manifest.model_id,
            "kind": manifest.kind,
            "partners": manifest.partners,
            "classes": manifest.target.classes,
            "id": desk.reader.ids,
            "features": desk.reader.kinds,
        }

    @api.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(generate_latest(desk.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    api.exception_handler(RequestValidationError)(_explain_invalid)
    return api


async def _answers(desk: Desk, rows: Sequence[Row]) -> list[dict[str, Any]]:
    try:
        queries = [_query(desk, row, place, len(rows)) for place, row in enumerate(rows)]
        async with asyncio.timeout(desk.timeout):
            await asyncio.wrap_future(desk.submit(queries))
    except (Unavailable, TimeoutError) as error:
        detail = str(error) or f"The parties gave no score within {desk.timeout:g} s."
        raise HTTPException(503, detail, {"Retry-After": "1"}) from None
    except CoterieError as error:
        raise HTTPException(422, str(error)) from None
    classes = desk.holdings.model.manifest_.target.classes
    answers = [{"id": row.id} | _answer(q, classes) for row, q in zip(rows, queries, strict=True)]
    for answer in answers:
        desk.metrics.rows.labels(answer["status"]).inc()
    return answers


def _query(desk: Desk, row: Row, place: int, count: int) -> Query:
    try:
        if row.id is None and (row.features is None or not desk.holdings.model.horizontal_):
            raise CoterieError("`id` is missing. Add it.")
        key = () if row.id is None else desk.reader.id(row.id)
        if sum(map(len, key)) > MAX_ID_LENGTH:
            raise CoterieError(f"An id has at most {MAX_ID_LENGTH} characters.")
        return Query(key, None if row.features is None else desk.reader.named(row.features))
    except CoterieError as error:
        raise CoterieError(f"rows.{place}: " * (count > 1) + str(error)) from None


def _answer(query: Query, classes: list[str] | None) -> dict[str, Any]:
    if query.prediction is None:
        reasons = [f"{party} {_REASONS[why]}." for party, why in query.refusals.items()]
        status = "unknown_id" if Verdict.UNKNOWN in query.refusals.values() else "capped"
        return {"status": status, "parties": list(query.refusals), "detail": " ".join(reasons)}
    if classes and query.prediction.ndim:
        chances = dict(zip(classes, query.prediction.tolist(), strict=True))
        likeliest = classes[query.prediction.argmax()]
        return {"status": "ok", "prediction": likeliest, "probabilities": chances}
    if not math.isfinite(value := float(query.prediction)):
        return {"status": "overflow", "detail": "A value is far beyond any in training."}
    return {"status": "ok", "prediction": value}


async def _explain_invalid(_: Request, error: RequestValidationError) -> Response:
    """One sentence. FastAPI's own answer echoes the input, and fails if that holds NaN."""
    first = error.errors()[0]
    # Pydantic ends a location with the branch of a union that it tried.
    where = ".".join(str(part) for part in first["loc"][1:] if part not in _BRANCHES)
    problem = f"{where or 'The body'}: {first['msg']}."
    if first["type"] == "json_invalid" or isinstance(first.get("input"), bytes):
        problem = "The body must be valid JSON, sent with Content-Type: application/json."
    return _json({"detail": problem}, 422)


def _json(content: Any, code: int = 200) -> Response:
    return Response(json.dumps(content), code, media_type="application/json")
