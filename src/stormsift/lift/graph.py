"""The forest as a graph to draw."""

from typing import Any

from stormsift.engine.detector import References
from stormsift.lift import machine as mc
from stormsift.lift.forest import forest_of
from stormsift.lift.nodes import Node
from stormsift.settings.types import format_duration

_ROLES = {mc.CANCEL: "not", mc.BAR: "not", mc.UNTIL: "until"}


def _describe(node: Node) -> dict[str, str]:
    if node.kind == mc.LEAF:
        conditions = (" ".join(line.partition("=")[2].split()) for line in node.source.splitlines())
        return {"kind": "event", "label": node.text, "detail": " or ".join(filter(None, conditions))}
    if node.kind == mc.RULE:
        parts = [f"per {', '.join(node.per)}"] if node.per else []
        parts += [f"{node.action.verb} {node.action.text or ''}".strip()] if node.action else []
        return {"kind": "rule", "label": node.text, "detail": "; ".join(parts)}
    limits = node.text.removesuffix(")").rpartition(")")[2].split(", ")
    parts = [" to ".join(each for each in limits if each[:1].isdigit())]
    parts += [f"within {format_duration(node.window)}"] if node.window < mc.FOREVER else []
    label = node.text.removeprefix("WITHIN(").partition("(")[0]
    return {"kind": "operator", "label": label, "detail": ", ".join(filter(None, parts))}


def rule_graph(references: References) -> dict[str, list[dict[str, Any]]]:
    """`nodes`, each after its operands, and `edges` from an operand to what uses it."""
    ids = {node: number for number, node in enumerate(forest_of(references).nodes)}
    edges = [
        {"from": ids[operand.source], "to": ids[node], "label": _ROLES.get(operand.role)}
        for node in ids
        for operand in node.operands
    ]
    return {"nodes": [{"id": number, **_describe(node)} for node, number in ids.items()], "edges": edges}
