"""What the model has been told in one conversation, up to one request."""

from pydantic import BaseModel, Field


class Remark(BaseModel):
    """Words that we add to the history, in the same place in every later request."""

    at: int  # the entry that it stands ahead of, or in
    slot: int | None = None  # which of that entry's results it is in, if any
    text: str
    tool: str = ""  # the name of the tool that it defines
    digest: str = ""  # and that definition's
    is_declaration: bool = False  # on Lite: the text is JSON, for an item of its own
    # For each `{}` in the text, the hash of a prompt's line.
    quotes: list[str] = Field(default_factory=list)


class HeldPrompt(BaseModel):
    """Each part of a system prompt, as the hashes of its lines."""

    latest: list[str]  # as the model now knows it
    # As we forward it, where that is another.
    first: list[str] = Field(default_factory=list)
    # The forms of notes that once had no safe place.
    ticking: list[int] = Field(default_factory=list)
    # The lines themselves. Only `pin_system` stores them.
    texts: dict[str, str] = Field(default_factory=dict)


class Catalog(BaseModel):
    """The tools as we forward them. They stay the same from request to request."""

    # In the wire's own form, but without hosted tools, which may carry a token.
    text: bytes = Field(default=b"", exclude=True)  # empty: we leave the tools alone
    # Of its functions by name, in order; not the wrapper.
    digests: dict[str, str] = Field(default_factory=dict)
    is_ours: bool = False  # False: it is the client's own array, as it came
    has_wrapper: bool = False


class Plan(BaseModel):
    """Tool definitions, hashes and our own words."""

    catalog: Catalog = Field(default_factory=Catalog)
    # The digest of each tool that the model may now call.
    usable: dict[str, str] = Field(default_factory=dict)
    loaded: list[str] = Field(default_factory=list)  # the tools that a search brought
    remarks: list[Remark] = Field(default_factory=list)  # oldest first
    head_length: int = 0  # of its request. The remarks' positions count those entries.
    prompt: HeldPrompt | None = None
    gave_way: bool = False  # loaded tools are listed natively from now on

    def change_catalog(self, catalog: Catalog) -> None:
        """All that was said of the old tools goes. The rest stays."""
        self.catalog = catalog
        self.usable = catalog.digests
        self.remarks = [remark for remark in self.remarks if remark.quotes]

    def change_prompt(self, prompt: HeldPrompt | None) -> None:
        """All that was said of the old prompt goes. The rest stays."""
        self.prompt = prompt
        self.remarks = [remark for remark in self.remarks if not remark.quotes]

    def change_head_length(self, length: int) -> None:
        for remark in self.remarks:
            remark.at += length - self.head_length
        self.head_length = length

    def shows_more_than(self, tools: dict[str, str]) -> bool:
        """Whether it would send a definition that is not among these digests."""
        shown = {remark.digest for remark in self.remarks if remark.tool}
        return not shown.union(self.catalog.digests.values()) <= set(tools.values())
