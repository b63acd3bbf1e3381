"""The shape of Procedure DSL `case_data`, as far as rendering relies on it."""

from typing import Annotated, Literal

from pydantic import Field

from verbfleet.schemas.base import Document

GLOSSES = {
    "预处理": "preprocess",
    "主体生成": "produce",
    "装配": "assemble",
    "后期": "post-process",
    "工艺规约": "specify",
    "预准备": "prepare",
    "配套伴生": "accompany",
    "检验": "inspect",
    "交付": "deliver",
    "随机": "random",
    "幂等": "idempotent",
    "人工": "manual",
    "本地": "local",
    "写外部": "writes outside",
    "读外部": "reads outside",
    "并行": "parallel",
    "遍历": "for each",
    "分支": "branch",
    "请求": "request",
    "等待": "wait",
    "← 工序输入": "an input of the procedure",
}


class Item(Document):
    type: str
    name: str
    value: str
    anchor: str
    substance: str | None = None
    form: str | None = None
    inferred: bool = False
    inferred_reason: str = ""


class Step(Document):
    id: str
    kind: Literal["step", "block", "nested", "atom"]
    intent: str
    via: str
    feature: str
    inputs: list[Item]
    outputs: list[Item]
    effect: str = ""
    action: str = ""
    control: str = ""
    instruction: list[Annotated[list[str], Field(min_length=2, max_length=2)]] = Field(default_factory=list)
    focus: list[str] = Field(default_factory=list)
    inferred_marks: dict[str, str] = Field(default_factory=dict)
    group: str = ""
    parent_step: str = ""
    name: str = ""
    key_dim: str = ""
    key_value: str = ""
    atoms: list["Step"] = Field(default_factory=list)


class Declared(Document):
    type: str
    name: str
    default: str = ""
    desc: str = ""


class Returns(Document):
    type: str
    note: str = ""


class Declarations(Document):
    inputs: list[Declared]
    resources: list[Declared]
    returns: Returns


class TypeEntry(Document):
    extends: str
    desc: str


class ReturnRow(Document):
    arrow: str
    text: str


class Procedure(Document):
    id: str
    name: str
    purpose: str
    category: str
    platform: str
    author: str
    declarations: Declarations
    steps: list[Step]
    type_registry: dict[str, TypeEntry] = Field(default_factory=dict)
    return_row: ReturnRow | None = None


class Source(Document):
    platform: str
    author: str
    date: str
    title: str
    excerpt: str
    url: str | None = None
    body_text: str = ""
    cover_image: str = ""


class CaseData(Document):
    page_title: str
    source: Source
    procedures: Annotated[list[Procedure], Field(min_length=1)]
    case_id: int | float | str | None = None
