"""The input of Grep, which every run declares. The search itself loads with the first call."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

Count = Annotated[int, Meta(ge=0)]


class GrepInput(Struct):
    pattern: str
    path: Annotated[str, Meta(description="File or folder; default: the working directory")] | None = None
    glob: Annotated[str, Meta(description="Only such files: *.{ts,tsx}, src/**, !*.min.js")] | None = None
    type: Annotated[str, Meta(description="Only this language: py, js, rust")] | None = None
    output_mode: Literal["files_with_matches", "content", "count"] = "files_with_matches"
    after: Count | None = field(default=None, name="-A")
    before: Count | None = field(default=None, name="-B")
    around: Count | None = field(default=None, name="-C")
    context: Count | None = None
    numbers: bool = field(default=True, name="-n")
    ignore_case: bool = field(default=False, name="-i")
    only_matching: bool = field(default=False, name="-o")
    multiline: Annotated[bool, Meta(description="Let a match span lines")] = False
    head_limit: Annotated[int, Meta(ge=0, description="Most lines of output; 0 for no limit")] = 250
    offset: Annotated[int, Meta(ge=0, description="Lines of output to skip")] = 0
