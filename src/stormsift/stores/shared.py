"""The tables that all pipelines share."""

from stormsift.stores.tables import Column, Table, Tables

_PIPELINE = Column("pipeline", "text")

REJECTS = Table(
    "rejects",
    "Records that could not be used, each with its reason.",
    (
        Column("id", "bigint", "A rising number.", numbered=True),
        _PIPELINE,
        Column("reason", "text", "The kind of fault, as a short fixed name."),
        Column("detail", "text", "The fault in plain words."),
        Column("source", "text", "File and line, or message id and line."),
        Column("payload", "text", "The record."),
        Column("decoded", "boolean", "Whether `payload` is JSON under Stormsift's field names, or as it came."),
        Column("rejected_at", "timestamptz"),
    ),
    indexes=(("pipeline", "id"), ("pipeline", "reason", "id"), ("rejected_at",)),
    time="rejected_at",
)
COUNTERS = Table(
    "counters",
    "Running totals, such as `records`, `late` and `rejected`. `rejected:REASON` counts each reason.",
    (_PIPELINE, Column("name", "text"), Column("value", "bigint", fold="sum")),
    write="merge",
    key=("pipeline", "name"),
)
INPUTS = Table(
    "inputs",
    "The files that the stored results came from.",
    (_PIPELINE, Column("file", "text", "An absolute path, `stdin`, or `Storm`."), Column("read_at", "timestamptz")),
)
SNAPSHOTS = Table(
    "snapshots",
    "Detector state, as pieces of Arrow data. Internal.",
    (
        _PIPELINE,
        Column("step", "bigint"),
        Column("part", "bigint"),
        Column("name", "text"),
        Column("piece", "bigint"),
        Column("data", "bytea"),
    ),
    indexes=(("pipeline", "part", "step"),),
)

TABLES = Tables((REJECTS, COUNTERS, INPUTS, SNAPSHOTS))
